// Samples on a thread of its own, so that the next batch is copied while this one trains.
#ifndef ROLLPACK_PREFETCHER_H_
#define ROLLPACK_PREFETCHER_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>

#include <absl/status/statusor.h>

#include "rollpack/replay_buffer.h"

namespace rollpack {

class Prefetcher {
 public:
  // Keeps up to `depth` batches of `size` windows under way. `buffer` must outlive it.
  Prefetcher(ReplayBuffer& buffer, int64_t size, int64_t depth);
  ~Prefetcher();

  // As ReplayBuffer::Sample. kOutOfRange once the batches have ended.
  absl::StatusOr<Batch> Next(Stream stream = nullptr, Timeout timeout = {});
  // Takes no more rows from the buffer. Next still gives the batches that were under way.
  void Stop();

 private:
  void Run(ReplayBuffer& buffer, int64_t size, int64_t depth, const std::stop_token& stop);

  std::mutex mutex_;  // Guards `ready_` and `end_`.
  std::condition_variable changed_;
  std::deque<Batch> ready_;
  absl::Status end_;  // Why no more batches will come.
  std::jthread thread_;
};

}  // namespace rollpack

#endif  // ROLLPACK_PREFETCHER_H_
