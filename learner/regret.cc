#include "learner/regret.h"

#include <cmath>
#include <utility>

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include "learner/algorithm.h"
#include "learner/distribution.h"
#include "schema/status.h"
#include "service/recorder.h"

namespace rollpack {

// With pi the policy, mu the behaviour, and a the move that was taken.
RegretLoss ComputeRegretLoss(const Episodes& episodes, const at::Tensor& entropy_weight,
                             double gamma, const Config::Regret& config) {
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
  const at::Tensor gain = estimate - entropy_weight * log_pi.detach();
  const at::Tensor regret = gain - (pi * gain).sum(2, /*keepdim=*/true);
  const at::Tensor force =
      w.unsqueeze(2) * Explore(pi, episodes.mask, pi.new_full({}, config.epsilon)) * regret;
  const at::Tensor allowed = force.masked_fill((log_pi < config.floor) & (force < 0), 0);

  const at::Tensor steps = valid.sum().clamp_min(1);
  return {.policy = -(allowed * log_pi).sum() / w.sum().clamp_min(1e-30),
          .critic = (taken(all_q) - y).square().sum() / (2 * steps),
          .entropy = -((pi * log_pi.detach()).sum(2) * valid).sum() / steps};
}

namespace {

class Regret final : public Algorithm {
 public:
  explicit Regret(const Workspace& work)
      : work_(work), actor_(work.network(0)), critic_(work.network(1)), average_(work.network(2)) {}

  void Update() override {
    const Config::Regret& config = work_.config.regret;
    const at::Tensor entropy_weight =
        config.entropy_start *
        (work_.fraction_done * std::log(config.entropy_end / config.entropy_start)).exp();
    const int64_t episodes = work_.batch.rows();
    work_.Step(episodes, [&](const Workspace::Cut& cut) {
      const auto field = [&](const std::string& name) { return cut(work_.Field(name)); };
      const at::Tensor valid = cut(work_.used);
      const auto run = [&](const Network& network) {
        return network.Forward(field(network.model().input.name).flatten(0, 1))
            .unflatten(0, valid.sizes());
      };
      const auto [policy, critic, entropy] = ComputeRegretLoss(
          {run(actor_), run(critic_), field(fields::kActionMask), field(fields::kAction),
           field(fields::kLogProb), field(fields::kReward), field(fields::kPlayer), valid},
          entropy_weight, work_.config.learner.gamma, config);
      const double share = static_cast<double>(valid.size(0)) / static_cast<double>(episodes);
      return Workspace::Loss{share * (policy + critic),
                             share * at::stack({policy.detach(), critic.detach(), entropy})};
    });
    // The actor circles around an equilibrium, and its average lies nearer to the middle.
    average_.flat().lerp_(actor_.flat(), config.average_rate);
  }

 private:
  const Workspace& work_;
  const Network& actor_;
  const Network& critic_;
  const Network& average_;
};

}  // namespace

absl::StatusOr<Plan> PlanRegret(const Config& config, const EnvSpec& env) {
  if (!env.observation.Find(fields::kPlayer) || env.is_continuous() || env.longest_episode == 0) {
    return Invalid("learner.algorithm: regret needs a game for two, with discrete actions and a ",
                   "known longest episode, such as kuhn or leduc");
  }
  // A batch is whole episodes, each padded to the longest. With fewer than two for each
  // environment, long episodes would span more versions than learner.max_lag allows.
  const int64_t length = env.longest_episode;
  const int64_t episodes = std::max(
      {config.learner.batch_size / length, config.learner.accumulate, 2 * config.total_envs()});
  Plan plan = {.replay = {.capacity = (3 * episodes + 3 * config.total_envs()) * length,
                          .sampler = Fifo{},
                          .window = Sequence{length}},
               .windows = episodes,
               .exploration = {static_cast<float>(config.regret.epsilon)},
               .passes = config.learner.epochs,
               .terms = {"policy_loss", "value_loss", "entropy"},
               .create = [](const Workspace& work) { return std::make_unique<Regret>(work); }};
  ASSIGN_OR_RETURN(
      plan.replay.spec,
      RecordedSpec(env, {fields::kObs, fields::kValueObs, fields::kActionMask, fields::kPlayer,
                         fields::kAction, fields::kLogProb, fields::kReward, fields::kTerminated,
                         fields::kTruncated, fields::kPolicyVersion}));
  ASSIGN_OR_RETURN(Model actor,
                   Model::Create("actor", PolicyInput(env), config.model, env.actions, 0));
  ASSIGN_OR_RETURN(Model critic,
                   Model::Create("value", CriticInput(env), config.model, env.actions, 0));
  actor.training.beta1 = 0;  // Momentum would widen the circles.
  critic.training.rate = config.regret.critic_rate;
  plan.models = {actor, critic, actor.Follower(Plan::kPolicy)};
  return plan;
}

}  // namespace rollpack
