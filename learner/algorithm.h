// All that a run knows of a learning algorithm.
#ifndef ROLLPACK_LEARNER_ALGORITHM_H_
#define ROLLPACK_LEARNER_ALGORITHM_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "learner/config.h"
#include "learner/lane.h"
#include "learner/model.h"
#include "learner/safetensors.h"
#include "rollpack/batch.h"
#include "rollpack/env_spec.h"
#include "service/policy.h"

namespace rollpack {

// Used from the trainer's thread, apart from policy(), which is the server's.
class Algorithm {
 public:
  struct Setup {
    Config config;
    EnvSpec env;
    Spec batch_spec;
    std::unique_ptr<Lane> training;
    std::unique_ptr<Lane> inference;
  };

  struct Lesson {
    // Of the weights before this batch. Also seeds its shuffling, so a resumed run repeats it.
    int64_t version = 0;
    double learning_rate = 0;
    // Steps are left out if an older policy made them, or if `max_steps` others come first.
    int64_t oldest_version = 0;
    int64_t max_steps = std::numeric_limits<int64_t>::max();
    // Asked between gradient updates; true skips those that remain.
    std::function<bool()> stop = [] { return false; };
  };

  // Means over a batch's updates, by name.
  using Losses = std::map<std::string, double>;

  struct Outcome {
    Losses losses;
    bool saw_every_step = false;  // False if it was stopped in its first pass.
  };

  virtual ~Algorithm() = default;

  virtual Policy& policy() = 0;
  virtual const Model& policy_model() const = 0;
  // The stream for which batches must be sampled.
  virtual Stream stream() const = 0;

  // Returns when the device is done. Fails if a loss is not finite.
  virtual absl::StatusOr<Outcome> Train(const Batch& batch, const Lesson& lesson) = 0;
  // Lets policy() answer from the weights as they are now.
  virtual absl::Status Publish(int64_t version) = 0;

  // The weights and the optimiser's state.
  virtual absl::StatusOr<Arrays> Save() = 0;
  virtual absl::Status Load(const Arrays& arrays) = 0;
};

// The algorithm that `setup.config` names, with fresh weights.
absl::StatusOr<std::unique_ptr<Algorithm>> CreateAlgorithm(Algorithm::Setup setup);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHM_H_
