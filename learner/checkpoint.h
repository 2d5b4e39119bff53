// All that a run needs to go on, and its form on disk (docs/runs.md).
#ifndef ROLLPACK_LEARNER_CHECKPOINT_H_
#define ROLLPACK_LEARNER_CHECKPOINT_H_

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "learner/config.h"
#include "learner/progress.h"
#include "learner/safetensors.h"
#include "rollpack/env_spec.h"

namespace rollpack {

inline constexpr int kCheckpointVersion = 1;

struct Checkpoint {
  Config config;
  EnvSpec env;
  Progress progress;
  std::string policy_model;  // Model::Json.
  Arrays arrays;             // By the names of their models.
};

std::string EncodeCheckpoint(const Checkpoint& checkpoint);
// The same, with the arrays of the policy and of the rewards' statistics alone.
std::string EncodePolicy(const Checkpoint& checkpoint);
// Accepts any bytes. kDataLoss if they are damaged, kFailedPrecondition if from a newer release.
absl::StatusOr<Checkpoint> DecodeCheckpoint(std::string_view bytes);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CHECKPOINT_H_
