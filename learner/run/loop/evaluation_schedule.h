// Schedules evaluations of snapshots of the policy, while training goes on.
#ifndef ROLLPACK_LEARNER_RUN_LOOP_EVALUATION_SCHEDULE_H_
#define ROLLPACK_LEARNER_RUN_LOOP_EVALUATION_SCHEDULE_H_

#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "learner/metrics/reports.h"
#include "learner/run/run_parts.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// Runs one evaluation at a time. Call from the trainer's thread, and only while the weights are
// known to be finite.
class EvaluationSchedule {
 public:
  // `start` is how far the run had come before this process.
  EvaluationSchedule(const RunParts& parts, const Progress& start)
      : parts_(parts),
        next_due_seconds_(start.seconds + parts.config.eval.every_seconds),
        steps_at_last_multiple_(start.ledger.trained) {}

  int64_t finished() const { return finished_; }
  int64_t skipped() const { return skipped_; }
  bool is_running() const { return started_.has_value(); }

  // Whether the steps have reached another multiple of eval.every_steps. Such an evaluation is
  // never skipped, so the caller must let a running evaluation end, and then start one.
  bool IsDueBySteps(const Progress& now) {
    const Config::Eval& eval = parts_.config.eval;
    if (eval.episodes == 0 || eval.every_steps == 0) return false;
    const int64_t steps = now.ledger.trained;
    if (steps / eval.every_steps == steps_at_last_multiple_ / eval.every_steps) return false;
    steps_at_last_multiple_ = steps;
    return true;
  }

  // An evaluation that falls due by time while another is running is skipped, and counted.
  bool IsDueByTime(const Progress& now) {
    const Config::Eval& eval = parts_.config.eval;
    const double every = eval.every_seconds;
    if (eval.episodes == 0 || every == 0 || eval.every_steps > 0 || now.seconds < next_due_seconds_)
      return false;
    next_due_seconds_ = now.seconds + every - std::fmod(now.seconds - next_due_seconds_, every);
    skipped_ += is_running() ? 1 : 0;
    return !is_running();
  }

  // Whether the run has trained for as long as the latest evaluation took, since that one ended.
  bool HasRested() const { return Timeline::Clock::now() >= rested_at_; }

  // Starts an evaluation, which replaces any evaluation in progress.
  absl::Status Start(const Progress& now) {
    RETURN_IF_ERROR(parts_.learner.Freeze(now.batches));
    parts_.server.Evaluate(parts_.config.eval.episodes, parts_.config.eval.max_steps);
    started_ = Timeline::Clock::now();
    progress_at_start_ = now;
    return absl::OkStatus();
  }

  std::optional<Evaluation> TakeResult() {
    std::optional<Report> report = started_ ? parts_.server.TakeReport() : std::nullopt;
    if (!report) return std::nullopt;
    const Timeline::Clock::time_point now = Timeline::Clock::now();
    rested_at_ = now + (now - *started_);
    parts_.timeline.Add(Activity::kEvaluation, *std::exchange(started_, std::nullopt));
    ++finished_;
    return Evaluation{progress_at_start_, *std::move(report)};
  }

 private:
  RunParts parts_;
  double next_due_seconds_;
  int64_t steps_at_last_multiple_;
  std::optional<Timeline::Clock::time_point> started_;  // When the running evaluation started.
  Timeline::Clock::time_point rested_at_;
  Progress progress_at_start_;
  int64_t finished_ = 0;
  int64_t skipped_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_LOOP_EVALUATION_SCHEDULE_H_
