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
  Prefetcher(ReplayBuffer& buffer, int64_t size, int64_t depth, std::optional<double> beta = {});
  ~Prefetcher();

  // As ReplayBuffer::Sample. kOutOfRange once the batches have ended.
  absl::StatusOr<Batch> Next(Stream stream = nullptr, Timeout timeout = {});
  // Ends the batches. A queue gets back the windows of those that Next has not given.
  void Stop();

 private:
  void Run(int64_t size, int64_t depth, std::optional<double> beta, const std::stop_token& stop);

  ReplayBuffer& buffer_;
  std::mutex mutex_;  // Guards `ready_` and `end_`.
  std::condition_variable changed_;
  std::deque<Batch> ready_;
  absl::Status end_;  // Why no more batches will come.
  std::jthread thread_;
};

}  // namespace rollpack

#endif  // ROLLPACK_PREFETCHER_H_
