#include "tests/learner/reference/autograd_losses.h"

#include <cmath>
#include <numbers>

#include <ATen/TensorOperators.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

namespace rollpack::reference {
namespace {

at::Tensor MaskIllegal(const at::Tensor& values, const at::Tensor& mask) {
  constexpr double kImpossible = -1e30;  // Minus infinity would make 0 * log 0 a NaN.
  return mask.defined() ? values.masked_fill(mask.logical_not(), kImpossible) : values;
}

}  // namespace

at::Tensor MaskedLogSoftmax(const at::Tensor& logits, const at::Tensor& mask) {
  return MaskIllegal(logits, mask).log_softmax(-1);
}

at::Tensor BestAction(const at::Tensor& values, const at::Tensor& mask) {
  return MaskIllegal(values, mask).argmax(-1, /*keepdim=*/true);
}

at::Tensor Explore(const at::Tensor& probs, const at::Tensor& mask, const at::Tensor& epsilon) {
  if (!mask.defined()) return probs + epsilon * (1.0 / static_cast<double>(probs.size(-1)) - probs);
  const at::Tensor legal = mask.to(at::kFloat);
  return probs + epsilon * (legal / legal.sum(-1, /*keepdim=*/true).clamp_min_(1) - probs);
}

ActionScores ScoreActions(Model::Head head, const at::Tensor& outputs, const at::Tensor& mask,
                          const at::Tensor& action) {
  if (head == Model::Head::kSoftmax) {
    const at::Tensor log_probs = MaskedLogSoftmax(outputs, mask);
    return {log_probs.gather(1, action.unsqueeze(1)).squeeze(1),
            -(log_probs.exp() * log_probs).sum(1)};
  }
  const std::vector<at::Tensor> halves = outputs.chunk(2, 1);
  const at::Tensor log_normalizer = halves[1] + std::log(2 * std::numbers::pi) / 2;
  const at::Tensor z = (action - halves[0]) / halves[1].exp();
  return {-(z.square() / 2 + log_normalizer).sum(1), (log_normalizer + 0.5).sum(1)};
}

Targets VTrace(const Rollouts& rollouts, double gamma, double lambda) {
  const auto& [value, next_value, reward, terminated, truncated, log_ratio, valid, sign] = rollouts;
  const auto for_current_player = [&](const at::Tensor& later) {
    return rollouts.sign.defined() ? later * rollouts.sign : later;
  };
  const at::Tensor invalid = valid.logical_not();
  const at::Tensor ratio = log_ratio.clamp_max(0).exp().masked_fill(invalid, 0);
  const at::Tensor error =
      (reward + gamma * for_current_player(next_value).masked_fill(terminated, 0) - value)
          .masked_fill(invalid, 0);
  const at::Tensor carry = for_current_player(
      (gamma * lambda) * (terminated | truncated | invalid).logical_not().to(value.scalar_type()));

  // correction[t] = v[t] - V[t] = ratio[t] * (error[t] + carry[t] * correction[t + 1])
  const int64_t length = value.size(1);
  const at::Tensor correction = at::zeros({value.size(0), length + 1}, value.options());
  correction.narrow(1, 0, length).copy_(ratio * error);
  const at::Tensor trace = ratio * carry;
  for (int64_t t = length - 2; t >= 0; --t) {
    correction.select(1, t).addcmul_(trace.select(1, t), correction.select(1, t + 1));
  }
  // The advantage omits this step's importance ratio, because PPO's clipped objective applies its
  // own ratio.
  return {.value = (value + correction.narrow(1, 0, length)).masked_fill(invalid, 0),
          .advantage = error + carry * correction.narrow(1, 1, length)};
}

at::Tensor Standardize(const at::Tensor& values, const at::Tensor& weight) {
  const at::Tensor count = weight.sum().clamp_min(1);
  const at::Tensor centred = (values - (values * weight).sum() / count) * weight;
  return centred / ((centred.square().sum() / count).sqrt() + 1e-8);
}

PpoLoss ComputePpoLoss(const ActionScores& scores, const at::Tensor& value, const PpoSteps& steps,
                       const PpoSettings& config) {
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
          .terms = at::stack({policy_loss.detach(), scores.entropy.detach(), approx_kl, was_clipped,
                              value_loss.detach()})
                       .mv(steps.share)};
}

DqnLoss ComputeDqnLoss(const DqnSteps& steps) {
  const at::Tensor best = BestAction(steps.next_q, steps.next_mask);
  const at::Tensor target =
      (steps.reward + steps.discount * steps.next_target_q.gather(1, best).squeeze(1)).detach();
  const at::Tensor taken = steps.q.gather(1, steps.action.unsqueeze(1)).squeeze(1);
  return {.total = at::huber_loss(taken, target, at::Reduction::None).dot(steps.share),
          .errors = (taken.detach() - target).abs(),
          .taken = taken.detach()};
}

// With pi the policy, mu the behaviour, and a the move that was taken.
RegretLoss ComputeRegretLoss(const RegretEpisodes& episodes, const at::Tensor& entropy_weight,
                             double gamma, const RegretSettings& config) {
  const at::Tensor padding = episodes.valid.logical_not();
  const at::Tensor valid = episodes.valid.to(at::kFloat);
  const at::Tensor action = episodes.action.masked_fill(padding, 0).unsqueeze(2);
  const auto taken = [&](const at::Tensor& all) { return all.gather(2, action).squeeze(2); };
  const at::Tensor log_pi =
      MaskedLogSoftmax(episodes.logits.masked_fill(padding.unsqueeze(2), 0), episodes.mask);
  const at::Tensor all_q = episodes.q.masked_fill(padding.unsqueeze(2), 0);
  const at::Tensor q = all_q.detach();
  const at::Tensor pi = log_pi.detach().exp();
  const at::Tensor over_mu = (-episodes.behaviour_log_prob).exp().masked_fill(padding, 0);
  const at::Tensor ratio = taken(pi) * over_mu;

  // Backwards: y is the move's reward plus the next decision's value U, negated if the seat
  // changes. U is the critic's expectation, corrected by what the move really led to.
  const int64_t length = valid.size(1);
  const at::Tensor expected = (pi * q).sum(2) - ratio * taken(q);
  const at::Tensor seat = 1 - 2 * episodes.player.to(at::kFloat);
  const at::Tensor carry =
      gamma * seat.narrow(1, 0, length - 1) * (seat * valid).narrow(1, 1, length - 1);
  const at::Tensor y = episodes.reward.masked_fill(padding, 0);
  for (int64_t t = length - 1; t > 0; --t) {
    const at::Tensor u = expected.select(1, t).addcmul(ratio.select(1, t), y.select(1, t));
    y.select(1, t - 1).addcmul_(carry.select(1, t - 1), u);
  }
  const at::Tensor estimate = q.scatter_add(2, action, ((y - taken(q)) * over_mu).unsqueeze(2));

  // Forwards: w is the product of pi / mu over the opponent's earlier moves.
  const at::Tensor first = seat > 0;
  const at::Tensor w = valid * at::where(first, ratio.masked_fill(first, 1).cumprod(1),
                                         ratio.masked_fill(first.logical_not(), 1).cumprod(1));

  // Each action is pushed by its regret in proportion to mu, not pi, so that a rare one can come
  // back. One that is below the floor is pushed no further down.
  const at::Tensor gain =
      estimate - entropy_weight * log_pi.detach() -
      config.magnet * (log_pi.detach() - MaskedLogSoftmax(episodes.average_logits, episodes.mask));
  const at::Tensor regret = gain - (pi * gain).sum(2, /*keepdim=*/true);
  const at::Tensor force =
      w.unsqueeze(2) * Explore(pi, episodes.mask, pi.new_full({}, config.epsilon)) * regret;
  const at::Tensor allowed = force.masked_fill((log_pi < config.floor) & (force < 0), 0);

  const at::Tensor steps = valid.sum().clamp_min(1);
  return {.policy = -(allowed * log_pi).sum() / w.sum().clamp_min(1e-30),
          .critic = (taken(all_q) - y).square().sum() / (2 * steps),
          .entropy = -((pi * log_pi.detach()).sum(2) * valid).sum() / steps};
}

}  // namespace rollpack::reference
