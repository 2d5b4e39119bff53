// The training loop: it trains on batches, publishes the weights, and keeps the run's records.
#ifndef ROLLPACK_LEARNER_RUN_LOOP_TRAINER_H_
#define ROLLPACK_LEARNER_RUN_LOOP_TRAINER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/status.h>

#include "learner/checkpoint/checkpointer.h"
#include "learner/metrics/learning_watch.h"
#include "learner/metrics/reports.h"
#include "learner/run/loop/batch_source.h"
#include "learner/run/loop/best_policy.h"
#include "learner/run/loop/data_flow.h"
#include "learner/run/loop/evaluation_schedule.h"
#include "learner/run/loop/rank_sync.h"
#include "learner/run/loop/run_clock.h"

namespace rollpack {

// Single-threaded, with a prefetching thread of its own.
class Trainer {
 public:
  // `start` is how far the run had come before this process. Only rank 0 continues its ledger.
  Trainer(const RunParts& parts, const Progress& start);

  // Starts the server, and trains until a limit of the run is reached or the run is interrupted.
  // The server then records no more steps, and the rank has left its group.
  absl::Status Train();
  // Not OK if this rank or another was asked to stop.
  absl::Status interruption() const;

  // Returns once the checkpoint is on disk. Writes none if the weights may not be finite.
  absl::Status SaveLastCheckpoint();
  // Writes a line of metrics that includes the evaluation, and keeps the policy if it is the best.
  absl::Status Record(const Evaluation& evaluation);
  // The evaluation that has reached run.stop_at_return. It is of the final weights.
  const std::optional<Report>& reached_return() const { return reached_return_; }

  EvaluationSchedule& evaluations() { return evaluations_; }
  // The ledger's counts add up once Train has returned.
  Progress progress() const;
  // Fills in the progress, the numbers of evaluations, and where the time of Train went.
  void FillSummary(Summary& summary) const;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status TrainBatches(BatchSource& batches);
  absl::Status TrainOn(const RankSync::Turn& turn);
  absl::Status SummarizeRanks();
  // Waits for the queued batches, checks and counts their results, and publishes the weights.
  absl::Status FinishQueuedBatches();
  absl::Status Publish();
  // Writes metrics, and starts evaluations and checkpoints, when each is due. Call only while the
  // weights are known to be finite.
  absl::Status RunPeriodicTasks();
  absl::Status EvaluateIfDue();
  absl::StatusOr<bool> HasReachedReturn();
  // Waits for the running evaluation, if any, and records it. An interruption ends the wait.
  absl::StatusOr<std::optional<Evaluation>> AwaitEvaluation();
  double LearningRateAt(double fraction_done) const;
  absl::Status WriteMetrics();
  absl::Status UpdateProgress();

  const RunParts parts_;
  const double start_seconds_;
  const std::unique_ptr<DataFlow> flow_;
  const std::unique_ptr<RankSync> sync_;
  Progress now_;  // In this ledger, only `trained` is kept up to date.
  int64_t queued_batches_ = 0;
  int64_t own_batches_ = 0;
  std::vector<RankSummary> rank_summaries_;
  double learning_rate_ = 0;
  bool weights_are_finite_ = true;
  RunClock clock_;
  Timeline::Totals time_ = {};
  MetricsWindow metrics_;
  EvaluationSchedule evaluations_;
  BestPolicy best_;
  LearningWatch watch_;
  bool training_reached_return_ = false;  // In the latest line of metrics that had episodes.
  std::optional<Report> reached_return_;
  Checkpointer checkpointer_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_LOOP_TRAINER_H_
