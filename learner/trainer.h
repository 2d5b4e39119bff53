// The loop that trains on batches, publishes weights, and keeps the run's records.
#ifndef ROLLPACK_LEARNER_TRAINER_H_
#define ROLLPACK_LEARNER_TRAINER_H_

#include <chrono>
#include <cstdint>
#include <functional>

#include <absl/status/statusor.h>

#include "learner/checkpointer.h"
#include "learner/evaluations.h"
#include "learner/reports.h"
#include "learner/run_parts.h"
#include "rollpack/prefetcher.h"

namespace rollpack {

// Single-threaded, with a feed thread of its own.
class Trainer {
 public:
  // `start` is how far the run had come before this process.
  Trainer(const RunParts& parts, const Progress& start);

  // Starts the server, and trains until a limit of the run is reached or `stop` returns true. The
  // server then records no more.
  absl::Status Train(const std::function<bool()>& stop);
  // Returns once the checkpoint is on disk. Writes none if training has left the weights unsound.
  absl::Status SaveLastCheckpoint();

  // Writes a line of metrics with it.
  absl::Status Record(Evaluation evaluation);
  Evaluations& evaluations() { return evaluations_; }
  // Its ledger balances once Train has returned.
  Progress progress() const;
  // Where the time of Train went.
  void Describe(Summary& summary) const;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status TrainBatches(Prefetcher& batches, const std::function<bool()>& stop);
  // What is done between batches, while the weights are known to be sound.
  absl::Status Attend();
  absl::Status TrainOn(const Batch& batch, const std::function<bool()>& stop);
  // Waits for the batches that are under way, counts them, and publishes their weights.
  absl::Status Settle();
  absl::Status Publish();
  absl::Status WriteMetrics();
  void Tick();

  RunParts parts_;
  Progress start_;
  Progress own_;  // `start_`, and what the trainer itself has counted since.
  int64_t unsettled_ = 0;
  double learning_rate_ = 0;
  bool sound_ = true;
  Clock::time_point began_ = Clock::now();
  Timeline::Totals time_ = {};
  MetricsWindow metrics_;
  Evaluations evaluations_;
  Checkpointer checkpointer_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINER_H_
