// The state from which a run resumes, and its file format (docs/runs.md).
#ifndef ROLLPACK_LEARNER_CHECKPOINT_CHECKPOINT_H_
#define ROLLPACK_LEARNER_CHECKPOINT_CHECKPOINT_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "learner/checkpoint/safetensors.h"
#include "learner/metrics/progress.h"
#include "rollpack/env_spec.h"
#include "rollpack/learner/config.h"

namespace rollpack {

inline constexpr int kCheckpointVersion = 2;

struct Checkpoint {
  Config config;
  EnvSpec env;
  Progress progress;
  std::string policy_model;  // Model::Json.
  Arrays arrays;             // Each name starts with its model's name, or "adam".
  // Only in the file of a run's best policy: its mean return, or its exploitability negated.
  std::optional<double> score = std::nullopt;
};

std::string EncodeCheckpoint(const Checkpoint& checkpoint);
// Like EncodeCheckpoint, but keeps only the arrays of the policy and of the reward statistics.
std::string EncodePolicy(const Checkpoint& checkpoint);
// Safe on untrusted bytes. Fails with kDataLoss if the bytes are damaged, and with
// kFailedPrecondition if a newer release wrote them.
absl::StatusOr<Checkpoint> DecodeCheckpoint(std::string_view bytes);
// Reads and decodes a file. Errors name the path.
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::filesystem::path& path);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CHECKPOINT_CHECKPOINT_H_
