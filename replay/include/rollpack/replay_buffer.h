// Keeps rows, chooses among them, and delivers batches to a device.
#ifndef ROLLPACK_REPLAY_BUFFER_H_
#define ROLLPACK_REPLAY_BUFFER_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/batch.h"
#include "rollpack/replay_options.h"
#include "rollpack/rows.h"

namespace rollpack {

// How long a call may wait. Empty waits for ever.
using Timeout = std::optional<std::chrono::duration<double>>;

// The ids of rows that are on their way from a device, or why they were refused.
using FutureIds = std::shared_future<absl::StatusOr<std::vector<int64_t>>>;

class Table;

// Any number of threads may call any method. A call that fails stores and removes nothing. Errors:
//   kInvalidArgument     the arguments are wrong
//   kDeadlineExceeded    the timeout ran out
//   kOutOfRange          the buffer is closed
//   kResourceExhausted   there is not enough memory, or it cannot be pinned
//   kDataLoss            a file is damaged
//   kFailedPrecondition  a file is from a newer release
//   kNotFound, kPermissionDenied, kUnavailable  a file cannot be read or written
class ReplayBuffer {
 public:
  static absl::StatusOr<std::unique_ptr<ReplayBuffer>> Create(ReplayOptions options);
  // Sampling goes on exactly as it would have. Every stream starts anew.
  static absl::StatusOr<std::unique_ptr<ReplayBuffer>> Load(
      const std::filesystem::path& path, std::shared_ptr<Device> device = nullptr,
      Route route = Route::kAuto, int64_t gather_threads = 0);
  ~ReplayBuffer();

  ReplayOptions options() const;
  // The fields of the batches that Sample returns. Empty while `fields_follow`.
  Spec batch_spec() const;

  // Completes a buffer made with `fields_follow`, whose samples wait until then. If `first` is
  // given, the fields are set only if Add would accept those rows. kAlreadyExists the second time.
  absl::Status SetFields(Spec spec, const Rows* first = nullptr);
  absl::Status SetFields(Spec spec, const DeviceRows& first);

  // Internal. Replaces the limiter. The counts that it decides from stay.
  absl::Status SetLimiter(const std::optional<RateLimit>& limit);

  // Stores all the rows or none. The caller's memory is free again on return. Waits for a full
  // queue or for the limiter. `ids` is empty, or receives an id for each row.
  absl::Status Add(const Rows& rows, Timeout timeout = {}, std::span<int64_t> ids = {});
  // Ends a stream: later rows under its number do not join it.
  void CloseStream(int64_t stream);
  // Internal. Drops the Receipt of a writer that will add no more.
  void ForgetWriter(uint64_t writer);

  // Waits for `size` windows, and starts their transfer to the device. Work that the caller then
  // gives to `stream` sees the batch. A closed queue gives what remains, so its last batch may be
  // short.
  absl::StatusOr<Batch> Sample(int64_t size, Stream stream = nullptr, Timeout timeout = {},
                               std::optional<double> beta = {});
  // Rows as they were added, with no window. The batch has ids, but no weights or probabilities.
  absl::StatusOr<Batch> Get(std::span<const int64_t> ids, Stream stream = nullptr);
  // One priority for each id, or one for all. Rows that have gone are skipped, and counted.
  absl::Status UpdatePriorities(std::span<const int64_t> ids, std::span<const double> priorities);

  // As Add and UpdatePriorities, for values on a device. Each starts one download, after the work
  // that the origin's stream has so far, and does not wait for it. That stream may then overwrite
  // the arrays. The changes are made in the order of the calls, as the values arrive.
  //
  // Sample and stats see what has arrived. Add waits for earlier rows, and every other call for
  // all that is on its way. Bad values change nothing, except that their rows' streams are closed,
  // and fail the next call that returns a status.
  absl::StatusOr<FutureIds> AddFrom(const Origin& origin, const DeviceRows& rows,
                                    Timeout timeout = {});
  absl::Status UpdatePrioritiesFrom(const Origin& origin, const DeviceArray& ids,
                                    const DeviceArray& priorities);
  // Waits until all that is on its way has arrived.
  absl::Status Flush(Timeout timeout = {}) const;

  // Replaces the file atomically, straight from the store. Other calls wait meanwhile.
  absl::Status Save(const std::filesystem::path& path) const;
  // Ends every wait, and refuses further rows.
  void Close();
  ReplayStats stats() const;

 private:
  friend class PolledSample;
  friend class Prefetcher;
  struct State;

  explicit ReplayBuffer(std::unique_ptr<State> state);
  absl::Status SetFieldsIf(Spec spec, const std::function<absl::Status(const Table&)>& accepts);
  // The first half of Sample. `stop` ends the wait with kOutOfRange. Its batch must go to either
  // of the two below.
  absl::StatusOr<Batch> Fetch(int64_t size, std::optional<double> beta, Timeout timeout,
                              const std::stop_token& stop);
  absl::Status Deliver(const Batch& batch, Stream stream);
  void PutBack(const Batch& batch);

  std::unique_ptr<State> state_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_H_
