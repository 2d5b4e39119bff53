// The loop that trains on batches, publishes weights, and keeps the run's records.
#ifndef ROLLPACK_LEARNER_TRAINER_H_
#define ROLLPACK_LEARNER_TRAINER_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <future>

#include <absl/status/statusor.h>

#include "learner/algorithm.h"
#include "learner/reports.h"
#include "learner/run_folder.h"
#include "rollpack/prefetcher.h"
#include "service/server.h"

namespace rollpack {

// Single-threaded, with a feed thread and a checkpoint writer of its own.
class Trainer {
 public:
  // All must outlive the trainer.
  struct Parts {
    const Config& config;
    const EnvSpec& env;
    const RunFolder& folder;
    Server& server;
    ReplayBuffer& buffer;
    Algorithm& algorithm;
  };

  // `start` is how far the run had come before this process.
  Trainer(const Parts& parts, const Progress& start);

  // Starts the server, and trains until a limit of the run is reached or `stop` returns true.
  absl::Status Train(const std::function<bool()>& stop);
  // Returns once the checkpoint is on disk. Does nothing if training has left the weights unsound.
  absl::Status SaveCheckpoint();
  // Its ledger balances once Train has returned and the server records no more.
  Progress progress() const;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status TrainBatches(Prefetcher& batches, const std::function<bool()>& stop);
  absl::Status TrainOn(const Batch& batch, const std::function<bool()>& stop);
  absl::Status Publish();
  absl::Status WriteMetrics(const Progress& now);
  absl::Status StartCheckpoint();
  double seconds() const;

  Parts parts_;
  Progress start_;
  Progress own_;                   // `start_`, and what the trainer itself has counted since.
  std::optional<Block> versions_;  // Of a batch's steps, on the host.
  bool sound_ = true;
  Clock::time_point began_ = Clock::now();
  std::optional<Clock::time_point> ended_;
  MetricsWindow metrics_;
  std::future<absl::Status> saving_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINER_H_
