// Keeps the policy with the best evaluation of a run.
#ifndef ROLLPACK_LEARNER_RUN_LOOP_BEST_POLICY_H_
#define ROLLPACK_LEARNER_RUN_LOOP_BEST_POLICY_H_

#include <optional>

#include "learner/metrics/reports.h"
#include "learner/run/run_parts.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// Call from the trainer's thread.
class BestPolicy {
 public:
  // A resumed run goes on from the score in its file. A file that cannot be read is replaced.
  explicit BestPolicy(const RunParts& parts) : parts_(parts) {
    const absl::StatusOr<Checkpoint> saved = ReadCheckpoint(parts.folder.best_path());
    if (saved.ok() && saved->score) best_ = {saved->progress.ledger.trained, *saved->score};
  }

  // The learner's frozen weights must be those that were evaluated. Of equal scores the later wins.
  absl::Status Offer(const Evaluation& evaluation) {
    const double score = ScoreOf(evaluation.report);
    if (best_ && score < best_->score) return absl::OkStatus();
    best_ = {evaluation.progress.ledger.trained, score};
    ASSIGN_OR_RETURN(Arrays arrays, parts_.learner.FrozenArrays());
    return ReplaceFile(
        parts_.folder.best_path(),
        EncodePolicy({parts_.config, parts_.env, evaluation.progress,
                      parts_.learner.policy_model().Json(), std::move(arrays), score}));
  }

  const std::optional<BestScore>& best() const { return best_; }

 private:
  RunParts parts_;
  std::optional<BestScore> best_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_LOOP_BEST_POLICY_H_
