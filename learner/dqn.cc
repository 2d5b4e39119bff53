#include "learner/dqn.h"

#include <cmath>
#include <utility>

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/stack.h>

#include "learner/algorithm.h"
#include "learner/distribution.h"
#include "schema/status.h"
#include "service/recorder.h"

namespace rollpack {

DqnLoss ComputeDqnLoss(const DqnSteps& steps) {
  const at::Tensor best = BestAction(steps.next_q, steps.next_mask);
  const at::Tensor target =
      (steps.reward + steps.discount * steps.next_target_q.gather(1, best).squeeze(1)).detach();
  const at::Tensor taken = steps.q.gather(1, steps.action.unsqueeze(1)).squeeze(1);
  return {.total = at::huber_loss(taken, target, at::Reduction::None).dot(steps.share),
          .errors = (taken.detach() - target).abs(),
          .taken = taken.detach()};
}

namespace {

constexpr const char* kNextObs = "next_obs";
constexpr const char* kNextMask = "next_action_mask";

class Dqn final : public Algorithm {
 public:
  explicit Dqn(const Workspace& work)
      : work_(work),
        online_(work.network(0)),
        target_(work.network(1)),
        priorities_(work.totals.new_zeros(work.batch.rows())) {}

  void Choose(int64_t version, int64_t /*update*/) override {
    if (version % work_.config.dqn.target_batches == 0) target_.flat().copy_(online_.flat());
  }

  void Update() override {
    const int64_t size = priorities_.size(0);
    work_.Step(size, [&](const Workspace::Cut& cut) {
      const auto field = [&](const char* name) { return cut(work_.Field(name)); };
      DqnSteps steps = {.q = online_.Forward(field(fields::kObs)),
                        .next_q = {},
                        .next_target_q = target_.Forward(field(kNextObs)),
                        .next_mask = field(kNextMask),
                        .action = field(fields::kAction),
                        .reward = field(fields::kReward),
                        .discount = field("discount"),
                        .share = field(Batch::kWeights) / size};
      {
        const at::NoGradGuard no_grad;
        steps.next_q = online_.Forward(field(kNextObs));
      }
      const auto [total, errors, taken] = ComputeDqnLoss(steps);
      // The buffer would refuse a NaN, and it is the loss that should report one.
      cut(priorities_).copy_(errors.nan_to_num(0, 0));
      return Workspace::Loss{total,
                             at::stack({total.detach(), errors.sum() / size, taken.sum() / size})};
    });
  }

  at::Tensor priorities() const override { return priorities_; }

 private:
  const Workspace& work_;
  const Network& online_;
  const Network& target_;
  at::Tensor priorities_;
};

}  // namespace

absl::StatusOr<Plan> PlanDqn(const Config& config, const EnvSpec& env) {
  if (env.is_continuous() || env.observation.Find(fields::kPlayer)) {
    return Invalid("learner.algorithm: dqn needs one player and discrete actions; use ppo");
  }
  const Config::Dqn& dqn = config.dqn;
  const int64_t size = config.learner.batch_size;
  // Either side may run this far ahead: many batches, and a few steps of every environment.
  const double tolerance = static_cast<double>(16 * size) +
                           dqn.samples_per_insert * static_cast<double>(4 * config.total_envs());
  Plan plan = {.replay = {.capacity = dqn.capacity,
                          .sampler = Prioritized{dqn.alpha, dqn.beta},
                          .window = NStep{dqn.n_step, config.learner.gamma},
                          .limiter = RateLimit{dqn.samples_per_insert, dqn.min_size, tolerance}},
               .windows = size,
               .terms = {"td_loss", "td_error", "q_values"},
               .create = [](const Workspace& work) { return std::make_unique<Dqn>(work); }};
  ASSIGN_OR_RETURN(
      plan.replay.spec,
      RecordedSpec(env, {fields::kObs, kNextObs, kNextMask, fields::kAction, fields::kReward,
                         fields::kTerminated, fields::kTruncated, fields::kPolicyVersion}));

  ASSIGN_OR_RETURN(Model model, Model::Create(Plan::kPolicy, PolicyInput(env), config.model,
                                              1 + env.actions, /*output_gain=*/0.1));
  model.layers.push_back({Layer::Type::kDuelling, 1 + env.actions, env.actions});
  model.head = Model::Head::kGreedy;
  plan.models = {model, model.Follower("target")};

  // As in Ape-X: from epsilon down to epsilon^(1 + spread), evenly in the exponent.
  const int64_t envs = config.total_envs();
  for (int64_t i = 0; i < envs; ++i) {
    const double rank =
        static_cast<double>(i) / static_cast<double>(std::max<int64_t>(envs - 1, 1));
    plan.exploration.push_back(
        static_cast<float>(std::pow(dqn.epsilon, 1 + dqn.epsilon_spread * rank)));
  }
  return plan;
}

}  // namespace rollpack
