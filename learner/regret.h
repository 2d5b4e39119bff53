// Self-play by sampled regrets, with a critic that sees both hands. Its loss, as a pure function.
#ifndef ROLLPACK_LEARNER_REGRET_H_
#define ROLLPACK_LEARNER_REGRET_H_

#include <ATen/core/Tensor.h>

#include "learner/config.h"

namespace rollpack {

struct Episodes {
  // Each is [episodes, steps, actions].
  at::Tensor logits;
  at::Tensor q;     // The critic's, for the mover.
  at::Tensor mask;  // May be undefined.
  // Each is [episodes, steps].
  at::Tensor action;
  at::Tensor behaviour_log_prob;
  at::Tensor reward;  // The mover's.
  at::Tensor player;
  at::Tensor valid;  // What the others hold where this is false does not matter.
};

struct RegretLoss {
  at::Tensor policy;
  at::Tensor critic;
  at::Tensor entropy;
};

// `entropy_weight` is a scalar.
RegretLoss ComputeRegretLoss(const Episodes& episodes, const at::Tensor& entropy_weight,
                             double gamma, const Config::Regret& config);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_REGRET_H_
