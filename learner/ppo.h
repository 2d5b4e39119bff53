// Proximal policy optimisation on V-trace targets, with separate policy and value networks.
#ifndef ROLLPACK_LEARNER_PPO_H_
#define ROLLPACK_LEARNER_PPO_H_

#include "learner/algorithm.h"

namespace rollpack {

// Batches are `config.batch_windows()` rollouts of recorded rows.
absl::StatusOr<std::unique_ptr<Algorithm>> CreatePpo(Algorithm::Setup setup);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_PPO_H_
