// All that the trainer knows of the networks and of their algorithm.
#ifndef ROLLPACK_LEARNER_LEARNER_H_
#define ROLLPACK_LEARNER_LEARNER_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "learner/model.h"
#include "learner/safetensors.h"
#include "rollpack/replay_buffer.h"
#include "service/policy.h"

namespace rollpack {

// Used from the trainer's thread, apart from the two policies, which are the server's. Only Collect
// and Load wait for the device.
class Learner {
 public:
  struct Lesson {
    // Of the weights before this batch. Also seeds its shuffling, so a resumed run repeats it.
    int64_t version = 0;
    double learning_rate = 0;
    double fraction_done = 0;
    // Steps are left out if an older policy made them, or if `max_steps` others come first. An
    // episode that is trained on whole is left out only whole.
    int64_t oldest_version = 0;
    int64_t max_steps = std::numeric_limits<int64_t>::max();
    // Asked between gradient updates; true skips those that remain.
    std::function<bool()> stop = [] { return false; };
  };

  struct Outcome {
    int64_t batches = 0;
    std::map<std::string, double> losses = {};  // Means over the updates, by name.
    int64_t steps = 0;                          // All but padding,
    int64_t fresh = 0;                          // those of them that were not too old,
    int64_t used = 0;                           // and those of them that were within the limit.
    int64_t total_lag = 0;                      // Summed over `steps`.
    bool saw_every_step = true;                 // False if it was stopped in a first pass.
    absl::Status diverged = {};                 // Not OK if a loss is not finite.
  };

  // Gives the weights and the optimiser's state. Any thread may call it, before the next Snapshot.
  using Saved = std::function<absl::StatusOr<Arrays>()>;

  virtual ~Learner() = default;

  virtual Policy& policy() = 0;
  // Has no exploration. Null if the run has no evaluations.
  virtual Policy* frozen_policy() = 0;
  virtual const Model& policy_model() const = 0;
  // The stream for which batches must be sampled.
  virtual Stream stream() const = 0;

  // Starts the batch's updates. New priorities go to `buffer`, which the batch is from.
  virtual absl::Status Train(const Batch& batch, const Lesson& lesson, ReplayBuffer& buffer) = 0;
  // Of the batches since the last call.
  virtual absl::StatusOr<Outcome> Collect() = 0;

  // Each takes the weights as they are at this point of the stream: for policy(), for
  // frozen_policy(), and for a checkpoint.
  virtual absl::Status Publish(int64_t version) = 0;
  virtual absl::Status Freeze(int64_t version) = 0;
  virtual absl::StatusOr<Saved> Snapshot() = 0;

  virtual absl::Status Load(const Arrays& arrays) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LEARNER_H_
