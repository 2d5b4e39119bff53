// Writes checkpoints on a thread of its own, while training goes on.
#ifndef ROLLPACK_LEARNER_CHECKPOINTER_H_
#define ROLLPACK_LEARNER_CHECKPOINTER_H_

#include <future>

#include <absl/status/statusor.h>

#include "learner/run_parts.h"

namespace rollpack {

// Used from the trainer's thread, at moments when the weights are known to be sound.
class Checkpointer {
 public:
  // `seconds` is the run's time so far, here and below.
  Checkpointer(const RunParts& parts, double seconds);

  // Fails if the last one could not be written. One that is still being written delays the next,
  // never the training.
  absl::StatusOr<bool> IsDue(double seconds);
  absl::Status Start(const Progress& progress, bool is_last = false);
  absl::Status Wait();

 private:
  absl::Status Write(Checkpoint checkpoint, const Learner::Saved& saved, bool is_last);

  RunParts parts_;
  double next_;
  // The writer's.
  double buffer_saved_at_;
  double buffer_bytes_per_second_ = 200e6;  // A guess, until it has been saved once.
  std::future<absl::Status> writing_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CHECKPOINTER_H_
