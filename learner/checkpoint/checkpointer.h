// Writes checkpoints on a thread of its own, while training goes on.
#ifndef ROLLPACK_LEARNER_CHECKPOINT_CHECKPOINTER_H_
#define ROLLPACK_LEARNER_CHECKPOINT_CHECKPOINTER_H_

#include <future>

#include <absl/status/statusor.h>

#include "learner/run/run_parts.h"

namespace rollpack {

// Call from the trainer's thread, and only while the weights are known to be finite.
class Checkpointer {
 public:
  // `seconds` is the run's time so far, here and below.
  Checkpointer(const RunParts& parts, double seconds);

  // Returns whether to start a checkpoint. Fails if the previous checkpoint could not be written. A
  // checkpoint that is still being written delays the next checkpoint, but never the training.
  absl::StatusOr<bool> IsDue(double seconds);
  absl::Status Start(const Progress& progress, bool is_last = false);
  absl::Status Wait();

 private:
  absl::Status Write(Checkpoint checkpoint, const Learner::Saved& saved, bool is_last);

  RunParts parts_;
  double next_due_seconds_;
  // Only the writing thread uses these two members.
  double buffer_saved_at_;
  double buffer_bytes_per_second_ = 200e6;  // A guess, until a save has been timed.
  std::future<absl::Status> writing_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CHECKPOINT_CHECKPOINTER_H_
