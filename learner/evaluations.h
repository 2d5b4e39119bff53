// Has snapshots of the policy scored, while training goes on.
#ifndef ROLLPACK_LEARNER_EVALUATIONS_H_
#define ROLLPACK_LEARNER_EVALUATIONS_H_

#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "learner/reports.h"
#include "learner/run_parts.h"
#include "schema/status.h"

namespace rollpack {

// One at a time: a turn that comes while the last one is under way is skipped, and counted. Used
// from the trainer's thread, at moments when the weights are known to be sound.
class Evaluations {
 public:
  // `seconds` is the run's time so far.
  Evaluations(const RunParts& parts, double seconds)
      : parts_(parts), next_(seconds + parts.config.eval.every_seconds) {}

  int64_t finished() const { return finished_; }
  int64_t skipped() const { return skipped_; }

  absl::Status StartIfDue(const Progress& now) {
    const auto& [episodes, max_steps, every, device] = parts_.config.eval;
    if (episodes == 0 || every == 0 || now.seconds < next_) return absl::OkStatus();
    next_ = now.seconds + every - std::fmod(now.seconds - next_, every);
    if (!started_) return Start(now);
    ++skipped_;
    return absl::OkStatus();
  }

  // Takes the place of one that is under way.
  absl::Status Start(const Progress& now) {
    RETURN_IF_ERROR(parts_.learner.Freeze(now.batches));
    parts_.server.Evaluate(parts_.config.eval.episodes, parts_.config.eval.max_steps);
    started_ = Timeline::Clock::now();
    steps_ = now.ledger.trained;
    return absl::OkStatus();
  }

  std::optional<Evaluation> TakeResult() {
    std::optional<Report> report = started_ ? parts_.server.TakeReport() : std::nullopt;
    if (!report) return std::nullopt;
    parts_.timeline.Add(Activity::kEvaluation, *std::exchange(started_, std::nullopt));
    ++finished_;
    return Evaluation{steps_, *std::move(report)};
  }

 private:
  RunParts parts_;
  double next_;
  std::optional<Timeline::Clock::time_point> started_;  // Of the one under way.
  int64_t steps_ = 0;
  int64_t finished_ = 0;
  int64_t skipped_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_EVALUATIONS_H_
