// Double, duelling DQN from prioritized n-step replay. Its loss, as a pure function.
#ifndef ROLLPACK_LEARNER_DQN_H_
#define ROLLPACK_LEARNER_DQN_H_

#include <ATen/core/Tensor.h>

namespace rollpack {

struct DqnSteps {
  // Each is [steps, actions].
  at::Tensor q;
  at::Tensor next_q;         // By the same network, which chooses the next action.
  at::Tensor next_target_q;  // By the target network, which values it.
  at::Tensor next_mask;      // May be undefined.
  // Each is [steps].
  at::Tensor action;
  at::Tensor reward;    // Summed over the n steps.
  at::Tensor discount;  // 0 after termination.
  at::Tensor share;     // The importance weight, over the number of steps in the update.
};

struct DqnLoss {
  at::Tensor total;   // Huber's.
  at::Tensor errors;  // Absolute, for each step.
  at::Tensor taken;   // The value of each step's action.
};

DqnLoss ComputeDqnLoss(const DqnSteps& steps);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_DQN_H_
