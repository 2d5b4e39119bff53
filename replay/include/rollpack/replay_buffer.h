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

// The result of AddFrom: the rows' ids once the rows have been stored, or the error that rejected
// them.
using FutureIds = std::shared_future<absl::StatusOr<std::vector<int64_t>>>;

class Table;

// Any number of threads may call any method. A call that fails stores and removes nothing. Errors:
//   kInvalidArgument     the arguments are wrong
//   kDeadlineExceeded    the timeout ran out
//   kOutOfRange          the buffer is closed
//   kResourceExhausted   there is not enough memory, or it cannot be pinned
//   kDataLoss            a file is damaged
//   kFailedPrecondition  a file is from a newer release, or a forked child cannot use the buffer
//   kNotFound, kPermissionDenied, kUnavailable  a file cannot be read or written
//
// A timeout also ends a wait for the device, but only once that wait has lasted 0.2 s.
class ReplayBuffer {
 public:
  static absl::StatusOr<std::unique_ptr<ReplayBuffer>> Create(ReplayOptions options);
  // Loads a file that Save wrote. Sampling continues exactly as it would have in the saved buffer.
  // Every stream is closed, so new rows do not join the saved rows in a window. `store_path` is as
  // ReplayOptions::path.
  static absl::StatusOr<std::unique_ptr<ReplayBuffer>> Load(
      const std::filesystem::path& path, std::shared_ptr<Device> device = nullptr,
      Route route = Route::kAuto, int64_t gather_threads = 0,
      const std::filesystem::path& store_path = {});
  ~ReplayBuffer();

  ReplayOptions options() const;
  // The fields of the batches that Sample returns. Empty while `fields_follow`.
  Spec batch_spec() const;

  // Sets the fields of a buffer that was created with `fields_follow`. Samples wait until then. If
  // `first` is given, the fields are set only if Add would accept those rows. A second call fails
  // with kAlreadyExists.
  absl::Status SetFields(Spec spec, const Rows* first = nullptr);
  absl::Status SetFields(Spec spec, const DeviceRows& first);

  // Internal. Replaces the limiter. The counts of added rows and sampled windows are not reset.
  absl::Status SetLimiter(const std::optional<RateLimit>& limit);

  // Stores all the rows or none. The caller's memory is free again on return. Waits for room in a
  // full queue, for the limiter, and for any batch that is still being gathered or transferred from
  // the rows that the add would overwrite. `ids` is empty, or receives an id for each row.
  absl::Status Add(const Rows& rows, Timeout timeout = {}, std::span<int64_t> ids = {});
  // Ends a stream. Later rows with the same number start a new stream. Its unfinished windows are
  // abandoned: a queue drops their rows, and any other buffer counts them as `undrawable`.
  void CloseStream(int64_t stream);
  // As CloseStream, but first completes the stream's windows, as the end of an episode does. A
  // Rollout cannot end early.
  absl::Status TruncateStream(int64_t stream, Timeout timeout = {});
  // Internal. As CloseStream, but does not wait for downloads. No rows of the stream may still be
  // on their way from a device.
  void CloseHostStream(int64_t stream);
  // Internal. Drops the Receipt of a writer that will add no more.
  void ForgetWriter(uint64_t writer);

  // Waits for `size` windows, and starts their transfer to the device. Work that the caller then
  // queues on `stream` sees the whole batch. A closed queue still delivers its remaining windows,
  // so its last batch may be short.
  absl::StatusOr<Batch> Sample(int64_t size, Stream stream = nullptr, Timeout timeout = {},
                               std::optional<double> beta = {});
  // Internal. As Sample, but the batch is in host memory, whatever the buffer's device.
  absl::StatusOr<Batch> SampleOnHost(int64_t size, Timeout timeout, std::optional<double> beta);
  // Returns the rows with these ids as they were added, ignoring the buffer's window. The batch has
  // ids, but no weights or probabilities.
  absl::StatusOr<Batch> Get(std::span<const int64_t> ids, Stream stream = nullptr,
                            Timeout timeout = {});
  // Takes one priority for each id, or one for all. Rows that have left the buffer are skipped, and
  // counted in `stale_updates`.
  absl::Status UpdatePriorities(std::span<const int64_t> ids, std::span<const double> priorities,
                                Timeout timeout = {});

  // Rewrites fields of stored rows. `columns` has an entry for each field, whose data is null if
  // the field stays as it is. Rows that have left are skipped, as in UpdatePriorities. A window's
  // end flags cannot be rewritten. Batches that were drawn earlier keep the old values.
  absl::Status Update(std::span<const int64_t> ids, std::span<const Column> columns,
                      Timeout timeout = {});
  // Removes those of the rows that are still stored. A window that reaches such a row ends before
  // it, and a Rollout that holds one is dropped. A queue refuses this.
  absl::Status Remove(std::span<const int64_t> ids, Timeout timeout = {});
  // Removes all rows, except those of a queue's batches that have been prefetched.
  absl::Status Clear(Timeout timeout = {});
  // The ids of the stored rows, oldest first.
  absl::StatusOr<std::vector<int64_t>> Ids(Timeout timeout = {}) const;
  // The same ids, by episode. An episode may have lost its first rows, or be unfinished. Fails for
  // a queue or a reservoir, and if the streams of some rows are not known.
  absl::StatusOr<std::vector<std::vector<int64_t>>> Episodes(Timeout timeout = {}) const;

  // As Add and UpdatePriorities, for values on a device. Each call queues one download behind the
  // work already on `origin.stream`, and does not wait for the download. Later work on that stream
  // may overwrite the arrays. The buffer applies the changes in the order of the calls, as the
  // values arrive.
  //
  // Sample and stats see only the values that have arrived. Add first waits for earlier downloads
  // of rows. Get, UpdatePriorities, CloseStream, Flush, Save and Close wait for all earlier
  // downloads. Bad values change nothing, except that the streams of their rows are closed. Their
  // error is deferred: the next call that adds, samples, gets, updates, flushes or saves returns
  // it.
  absl::StatusOr<FutureIds> AddFrom(const Origin& origin, const DeviceRows& rows,
                                    Timeout timeout = {});
  absl::Status UpdatePrioritiesFrom(const Origin& origin, const DeviceArray& ids,
                                    const DeviceArray& priorities, Timeout timeout = {});
  // Waits until all earlier downloads have been applied, and returns any deferred error.
  absl::Status Flush(Timeout timeout = {}) const;

  // Replaces the file atomically, writing straight from the store. Calls that change the buffer, as
  // adds and samples do, wait meanwhile. `timeout` limits only the wait before the save starts.
  absl::Status Save(const std::filesystem::path& path, Timeout timeout = {}) const;
  // Ends every wait and rejects further rows. It then waits for the downloads in flight.
  void Close();
  // Internal. As Close, but waits as Flush does. It may be called again after a timeout.
  absl::Status CloseAndFlush(Timeout timeout);
  ReplayStats stats() const;
  // Internal. Returns whether the rows and the rate limiter allow a batch of `size` now. Sample may
  // still have to wait for the device or for a save.
  bool CanSample(int64_t size) const;
  // Internal. Whether an add has raised `evicted_early`. It takes no lock.
  bool has_evicted_early() const;
  // Internal. Makes the later draws differ from those of the buffer that this one is a copy of, and
  // from those of copies with other numbers. Nothing else may use the buffer meanwhile.
  void Diverge(uint64_t copy_number);

 private:
  friend class BufferRecovery;
  friend class PolledBuffer;
  friend class Prefetcher;
  struct State;

  explicit ReplayBuffer(std::unique_ptr<State> state);
  // As Create, but accepts fields whose roles are in doubt, as a saved buffer may have.
  static absl::StatusOr<std::unique_ptr<ReplayBuffer>> Recreate(ReplayOptions options);
  absl::Status SetFieldsIf(Spec spec, const std::function<absl::Status(const Table&)>& accepts);
  // The first half of Sample: chooses the windows and starts their transfer. `stop` ends the wait
  // with kOutOfRange. The caller must pass the batch to either Deliver or PutBack.
  absl::StatusOr<Batch> Fetch(int64_t size, std::optional<double> beta, Timeout timeout,
                              const std::stop_token& stop, bool on_host = false);
  absl::Status Deliver(const Batch& batch, Stream stream);
  void PutBack(const Batch& batch);

  std::unique_ptr<State> state_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_H_
