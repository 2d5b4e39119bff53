// PPO's arithmetic, as pure functions of tensors.
#ifndef ROLLPACK_LEARNER_PPO_LOSS_H_
#define ROLLPACK_LEARNER_PPO_LOSS_H_

#include <array>

#include <ATen/core/Tensor.h>

#include "learner/config.h"
#include "learner/distribution.h"

namespace rollpack {

// Each is [rollouts, length].
struct Rollouts {
  at::Tensor value;       // V(obs)
  at::Tensor next_value;  // V(next_obs), which at an episode's end is its final observation.
  at::Tensor reward;
  at::Tensor terminated;
  at::Tensor truncated;
  at::Tensor log_ratio;  // log of policy / behaviour, for the action taken.
  at::Tensor valid;      // What the others hold where this is false does not matter.
  // In a game for two: -1 where the next state's value is the other player's, and else 1.
  at::Tensor sign = {};
};

struct Targets {
  at::Tensor value;
  at::Tensor advantage;
};

// V-trace with both ratios clipped at 1, and traces decayed by `lambda`. On-policy it equals
// GAE(lambda). A trace ends with its episode; a truncated one bootstraps, a terminated one does
// not. Both results are 0 at steps that are not valid.
Targets VTrace(const Rollouts& rollouts, double gamma, double lambda);

// Shifts and scales to mean 0 and deviation 1 over the steps whose `weight` is 1; the rest become
// 0.
at::Tensor Standardize(const at::Tensor& values, const at::Tensor& weight);

// For each step, the discounted sum of the rewards up to it, within its rollout and episode.
at::Tensor RunningReturn(const Rollouts& rollouts, double gamma);

// Each is [steps].
struct PpoSteps {
  at::Tensor behaviour_log_prob;
  at::Tensor advantage;
  at::Tensor value_target;
  at::Tensor share;  // Of the update's mean. 0 for a step that does not count.
};

inline constexpr std::array kPpoTerms = {"policy_loss", "value_loss", "entropy", "approx_kl",
                                         "clip_fraction"};

struct PpoLoss {
  at::Tensor total;
  at::Tensor terms;  // As named by kPpoTerms.
};

// `value` is [steps].
PpoLoss ComputePpoLoss(const Scores& scores, const at::Tensor& value, const PpoSteps& steps,
                       const Config::Ppo& config);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_PPO_LOSS_H_
