#include "learner/ppo_loss.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

namespace rollpack {

Targets VTrace(const Rollouts& rollouts, double gamma, double lambda) {
  const auto& [value, next_value, reward, terminated, truncated, log_ratio, valid, sign] = rollouts;
  const auto turned = [&](const at::Tensor& later) {
    return rollouts.sign.defined() ? later * rollouts.sign : later;
  };
  const at::Tensor invalid = valid.logical_not();
  const at::Tensor ratio = log_ratio.clamp_max(0).exp().masked_fill(invalid, 0);
  const at::Tensor error = (reward + gamma * turned(next_value).masked_fill(terminated, 0) - value)
                               .masked_fill(invalid, 0);
  const at::Tensor carry = turned(
      (gamma * lambda) * (terminated | truncated | invalid).logical_not().to(value.scalar_type()));

  // correction[t] = v[t] - V[t] = ratio[t] * (error[t] + carry[t] * correction[t + 1])
  const int64_t length = value.size(1);
  const at::Tensor correction = at::zeros({value.size(0), length + 1}, value.options());
  correction.narrow(1, 0, length).copy_(ratio * error);
  const at::Tensor trace = ratio * carry;
  for (int64_t t = length - 2; t >= 0; --t) {
    correction.select(1, t).addcmul_(trace.select(1, t), correction.select(1, t + 1));
  }
  // The advantage leaves this step's ratio out, as the clipped objective brings its own.
  return {.value = (value + correction.narrow(1, 0, length)).masked_fill(invalid, 0),
          .advantage = error + carry * correction.narrow(1, 1, length)};
}

at::Tensor Standardize(const at::Tensor& values, const at::Tensor& weight) {
  const at::Tensor count = weight.sum().clamp_min(1);
  const at::Tensor centred = (values - (values * weight).sum() / count) * weight;
  return centred / ((centred.square().sum() / count).sqrt() + 1e-8);
}

at::Tensor RunningReturn(const Rollouts& rollouts, double gamma) {
  at::Tensor sums = rollouts.reward.masked_fill(rollouts.valid.logical_not(), 0);
  const at::Tensor carry =
      gamma * (rollouts.terminated | rollouts.truncated).logical_not().to(at::kFloat);
  for (int64_t t = 1; t < sums.size(1); ++t) {
    sums.select(1, t).addcmul_(carry.select(1, t - 1), sums.select(1, t - 1));
  }
  return sums;
}

PpoLoss ComputePpoLoss(const Scores& scores, const at::Tensor& value, const PpoSteps& steps,
                       const Config::Ppo& config) {
  const at::Tensor log_ratio = (scores.log_prob - steps.behaviour_log_prob) * steps.share.sign();
  const at::Tensor ratio = log_ratio.exp();
  const at::Tensor clipped = ratio.clamp(1 - config.clip, 1 + config.clip);

  const at::Tensor policy_loss = -at::minimum(ratio * steps.advantage, clipped * steps.advantage);
  const at::Tensor value_loss = 0.5 * (value - steps.value_target).square();
  const at::Tensor approx_kl = ratio.detach() - 1 - log_ratio.detach();
  const at::Tensor was_clipped = ratio.ne(clipped).to(ratio.scalar_type());

  const at::Tensor each =
      policy_loss.add(value_loss, config.value_weight).sub(scores.entropy, config.entropy_weight);
  return {.total = each.dot(steps.share),
          .terms = at::stack({policy_loss.detach(), value_loss.detach(), scores.entropy.detach(),
                              approx_kl, was_clipped})
                       .mv(steps.share)};
}

}  // namespace rollpack
