// Samples on a background thread, so that the next batch is copied while the caller trains.
#ifndef ROLLPACK_PREFETCHER_H_
#define ROLLPACK_PREFETCHER_H_

#include <cstdint>
#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "rollpack/replay_buffer.h"

namespace rollpack {

class Prefetcher {
 public:
  // Prepares up to `depth` batches of `size` windows in advance. `buffer` must outlive the
  // prefetcher.
  Prefetcher(ReplayBuffer& buffer, int64_t size, int64_t depth, std::optional<double> beta = {});
  ~Prefetcher();

  // Returns the next batch, as ReplayBuffer::Sample does. Fails with kOutOfRange once the batches
  // have ended, and with kFailedPrecondition in a forked child, which lacks the thread.
  absl::StatusOr<Batch> Next(Stream stream = nullptr, Timeout timeout = {});
  // Internal. Waits as Next does, but leaves the batch for Next.
  absl::Status Await(Timeout timeout);
  // Stops prefetching. If the buffer is a queue, the windows of batches that Next has not returned
  // go back into the queue.
  void Stop();

 private:
  struct State;

  ReplayBuffer& buffer_;
  std::unique_ptr<State> state_;
};

}  // namespace rollpack

#endif  // ROLLPACK_PREFETCHER_H_
