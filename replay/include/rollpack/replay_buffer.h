// Keeps rows, chooses among them, and delivers batches to a device.
#ifndef ROLLPACK_REPLAY_BUFFER_H_
#define ROLLPACK_REPLAY_BUFFER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>

#include <absl/status/statusor.h>

#include "rollpack/batch.h"
#include "rollpack/replay_options.h"
#include "rollpack/rows.h"

namespace rollpack {

// How long a call may wait. Empty waits for ever.
using Timeout = std::optional<std::chrono::duration<double>>;

// Any number of threads may call any method. A call that fails changes nothing. Errors:
//   kInvalidArgument    the arguments are wrong
//   kDeadlineExceeded   the timeout ran out
//   kOutOfRange         the buffer is closed
//   kResourceExhausted  there is not enough memory
class ReplayBuffer {
 public:
  static absl::StatusOr<std::unique_ptr<ReplayBuffer>> Create(ReplayOptions options);
  ~ReplayBuffer();

  const ReplayOptions& options() const;
  // The fields of the batches that Sample returns.
  const Spec& batch_spec() const;

  // Stores all the rows or none. The caller's memory is free again on return. Waits only while a
  // queue is full. `ids` is empty, or receives an id for each row.
  absl::Status Add(const Rows& rows, Timeout timeout = {}, std::span<int64_t> ids = {});
  // Ends a stream: later rows under its number do not join it.
  void CloseStream(int64_t stream);

  // Waits for `size` windows, and starts one copy to the device. Work that the caller then gives
  // to `stream` sees the batch. A closed queue gives what remains, so its last batch may be short.
  absl::StatusOr<Batch> Sample(int64_t size, Stream stream = nullptr, Timeout timeout = {});

  // Ends every wait, and refuses further rows.
  void Close();
  ReplayStats stats() const;

 private:
  friend class Prefetcher;
  struct State;

  explicit ReplayBuffer(std::unique_ptr<State> state);
  // Sample, without handing the batch to a stream. `stop` ends the wait with kOutOfRange.
  absl::StatusOr<Batch> Fetch(int64_t size, Timeout timeout, const std::stop_token& stop);

  std::unique_ptr<State> state_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_H_
