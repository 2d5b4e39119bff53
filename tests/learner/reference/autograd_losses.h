// The algorithms' targets and losses, written with tensors so that autograd differentiates them.
// They are the reference for the kernels, whose gradients are derived by hand.
#ifndef ROLLPACK_TESTS_LEARNER_REFERENCE_AUTOGRAD_LOSSES_H_
#define ROLLPACK_TESTS_LEARNER_REFERENCE_AUTOGRAD_LOSSES_H_

#include <ATen/core/Tensor.h>

#include "learner/algorithms/ppo.h"
#include "learner/algorithms/regret.h"
#include "rollpack/learner/model.h"

namespace rollpack::reference {

// Every `mask` here is true for a legal action, and may be undefined.

// Log-probabilities in which illegal actions have a probability of exactly 0, and which keep
// entropies and gradients finite.
at::Tensor MaskedLogSoftmax(const at::Tensor& logits, const at::Tensor& mask);
// The position of each row's highest legal value, as [rows, 1].
at::Tensor BestAction(const at::Tensor& values, const at::Tensor& mask);
// (1 - epsilon) * probs + epsilon * uniform over the legal actions. `epsilon` broadcasts.
at::Tensor Explore(const at::Tensor& probs, const at::Tensor& mask, const at::Tensor& epsilon);

// Each tensor has shape [rows].
struct ActionScores {
  at::Tensor log_prob;  // Of the action that was taken.
  at::Tensor entropy;
};
// Computes the log-probability of `action` and the entropy, for a softmax or a Gaussian head. A
// Gaussian head's outputs are all the means, followed by all the log standard deviations.
ActionScores ScoreActions(Model::Head head, const at::Tensor& outputs, const at::Tensor& mask,
                          const at::Tensor& action);

// Each tensor has shape [rollouts, length].
struct Rollouts {
  at::Tensor value;       // V(obs)
  at::Tensor next_value;  // V(next_obs). At an episode's end, next_obs is the final observation.
  at::Tensor reward;
  at::Tensor terminated;
  at::Tensor truncated;
  at::Tensor log_ratio;  // log of policy / behaviour, for the action taken.
  at::Tensor valid;      // Where this is false, the other tensors' values are ignored.
  // For two-player games: -1 where the next state's value is the opponent's, and 1 elsewhere.
  at::Tensor sign = {};
};

struct Targets {
  at::Tensor value;
  at::Tensor advantage;
};

// V-trace with both ratios clipped at 1, and traces decayed by `lambda`. On-policy it equals
// GAE(lambda). A trace ends with its episode; a truncated episode bootstraps from `next_value`, and
// a terminated episode does not. Both results are 0 at steps that are not valid.
Targets VTrace(const Rollouts& rollouts, double gamma, double lambda);

// Normalizes to mean 0 and standard deviation 1 over the steps whose `weight` is 1. The other steps
// become 0.
at::Tensor Standardize(const at::Tensor& values, const at::Tensor& weight);

// Each is [steps].
struct PpoSteps {
  at::Tensor behaviour_log_prob;
  at::Tensor advantage;
  at::Tensor value_target;
  at::Tensor share;  // Of the update's mean. 0 for a step that does not count.
};

struct PpoLoss {
  at::Tensor total;
  at::Tensor terms;  // In the order of the kernel.
};

// `value` is [steps].
PpoLoss ComputePpoLoss(const ActionScores& scores, const at::Tensor& value, const PpoSteps& steps,
                       const PpoSettings& config);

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

struct RegretEpisodes {
  // Each is [episodes, steps, actions].
  at::Tensor logits;
  at::Tensor q;     // The critic's, for the mover.
  at::Tensor mask;  // May be undefined.
  // Each is [episodes, steps].
  at::Tensor action;
  at::Tensor behaviour_log_prob;
  at::Tensor reward;  // The mover's.
  at::Tensor player;
  at::Tensor valid;           // What the others hold where this is false does not matter.
  at::Tensor average_logits;  // [episodes, steps, actions]
};

struct RegretLoss {
  at::Tensor policy;
  at::Tensor critic;
  at::Tensor entropy;
};

// `entropy_weight` is a scalar.
RegretLoss ComputeRegretLoss(const RegretEpisodes& episodes, const at::Tensor& entropy_weight,
                             double gamma, const RegretSettings& config);

}  // namespace rollpack::reference

#endif  // ROLLPACK_TESTS_LEARNER_REFERENCE_AUTOGRAD_LOSSES_H_
