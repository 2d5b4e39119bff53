// Starts a run from another run's weights, as run.init asks.
#ifndef ROLLPACK_LEARNER_CHECKPOINT_INITIAL_RUN_H_
#define ROLLPACK_LEARNER_CHECKPOINT_INITIAL_RUN_H_

#include <string>

#include <absl/status/statusor.h>

#include "learner/checkpoint/checkpoint.h"
#include "rollpack/learner/algorithm_spec.h"

namespace rollpack {

// `path` is a run folder, a policy file or a checkpoint.
absl::StatusOr<Checkpoint> ReadInitialRun(const std::string& path);

// Replaces the weights among a new run's `arrays`. The policy must have the same layers as the
// source's. Each other network is taken if the source has it with the same shapes.
absl::Status TakeWeights(const Checkpoint& source, const AlgorithmSpec& spec, Arrays& arrays);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CHECKPOINT_INITIAL_RUN_H_
