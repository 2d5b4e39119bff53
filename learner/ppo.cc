// PPO with V-trace targets, for choices or continuous actions, alone or in self-play.

#include <algorithm>
#include <utility>

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randperm.h>
#include <ATen/ops/stack.h>

#include "learner/algorithm.h"
#include "learner/ppo_loss.h"
#include "learner/seeds.h"
#include "schema/status.h"
#include "service/recorder.h"

namespace rollpack {
namespace {

constexpr size_t kPolicy = 0;
constexpr size_t kValue = 1;
constexpr size_t kReward = 2;
// The input of a critic that shares the policy's layers.
constexpr const char* kFeatures = "features";

// Prepare turns a batch into targets, and Update takes one gradient step on the steps that `index_`
// names. Where the batch does not divide into updates, indices past its end are steps of weight 0.
class Ppo final : public Algorithm {
 public:
  Ppo(const Workspace& work, const std::string& critic_input, int64_t updates)
      : work_(work),
        config_(work.config),
        policy_(work.network(kPolicy)),
        critic_(work.network(kValue)),
        obs_(Steps(fields::kObs)),
        value_obs_(Steps(critic_input)),
        next_value_obs_(Steps(fields::kNextPrefix + critic_input)),
        mask_(Steps(fields::kActionMask)),
        action_(Steps(fields::kAction)),
        order_(work.used.new_zeros(updates * config_.learner.batch_size, at::kLong)),
        index_(order_.new_zeros(config_.learner.batch_size)),
        table_(work.totals.new_zeros({4, order_.size(0)})),
        generator_(at::globalContext().defaultGenerator(order_.device()).clone()) {}

  void Prepare() override {
    const at::Tensor behaviour = work_.Field(fields::kLogProb);
    const at::Tensor weight = work_.used.to(at::kFloat);
    // A weight of 0 would not keep a NaN out of the gradient, so left-out inputs are cleared.
    for (const at::Tensor& input : {obs_, value_obs_, action_, behaviour}) {
      input.view({weight.numel(), -1}).view(at::kByte).mul_(work_.used.view({-1, 1}));
    }
    policy_.Observe(obs_, weight.view(-1));
    critic_.Observe(value_obs_, weight.view(-1));

    const at::Tensor seen = Evaluate().view({3, weight.size(0), -1});
    Rollouts rollouts = {.value = seen[1],
                         .next_value = seen[2],
                         .reward = work_.Field(fields::kReward),
                         .terminated = work_.Field(fields::kTerminated),
                         .truncated = work_.Field(fields::kTruncated),
                         .log_ratio = seen[0] - behaviour,
                         .valid = work_.used};
    if (const at::Tensor player = work_.Field(fields::kPlayer); player.defined()) {
      rollouts.sign = 2 * (player == work_.Field("next_player")).to(at::kFloat) - 1;
    }
    if (config_.ppo.normalize_rewards) {
      const Network& statistics = work_.network(kReward);
      statistics.Observe(RunningReturn(rollouts, config_.learner.gamma).view(-1), weight.view(-1));
      rollouts.reward =
          (rollouts.reward / (statistics.parameters()[1] + 1e-8).sqrt()).clamp(-10, 10);
    }
    const Targets targets = VTrace(rollouts, config_.learner.gamma, config_.ppo.lambda);
    table_.narrow(1, 0, weight.numel())
        .copy_(at::stack({behaviour, Standardize(targets.advantage, weight), targets.value, weight})
                   .flatten(1));
  }

  void Choose(int64_t version, int64_t update) override {
    const int64_t size = index_.size(0);
    const int64_t first = update * size % order_.size(0);
    if (update == 0) generator_.set_current_seed(SeedFor(config_.run.seed, version));
    if (first == 0) at::randperm_out(order_, order_.size(0), generator_);
    index_.copy_(order_.narrow(0, first, size));
  }

  void Update() override {
    const at::Tensor rows = index_.remainder(action_.size(0));
    const at::Tensor table = table_.index_select(1, index_);
    const at::Tensor share = table[3] / table[3].sum().clamp_min(1);
    work_.Step(rows.size(0), [&](const Workspace::Cut& cut) {
      const auto [scores, value] = Run([own = cut(rows)](const at::Tensor& all) {
        return all.defined() ? all.index_select(0, own) : all;
      });
      const auto [total, terms] = ComputePpoLoss(
          scores, value, {cut(table[0]), cut(table[1]), cut(table[2]), cut(share)}, config_.ppo);
      return Workspace::Loss{total, terms};
    });
  }

 private:
  // A field as [steps, ...].
  at::Tensor Steps(const std::string& name) const {
    const at::Tensor field = work_.Field(name);
    return field.defined() ? field.flatten(0, 1) : field;
  }

  bool shares_layers() const { return critic_.model().input.name == kFeatures; }

  std::pair<Scores, at::Tensor> Run(const Workspace::Cut& pick) const {
    const at::Tensor features = policy_.Features(pick(obs_));
    return {Score(policy_.model().head, policy_.Top(features), pick(mask_), pick(action_)),
            critic_.Forward(shares_layers() ? features : pick(value_obs_)).squeeze(1)};
  }

  // [3, steps]: the action's log-probability, the value, and the next observation's. It goes in
  // pieces like those of an update where memory matters, or a CPU's cache does.
  at::Tensor Evaluate() const {
    constexpr int64_t kCachedSteps = 2048;
    const int64_t steps = action_.size(0);
    int64_t size = config_.learner.batch_size / config_.learner.accumulate;
    if (config_.model.type == "mlp" && config_.learner.accumulate == 1)
      size = action_.is_cpu() ? std::max(size, kCachedSteps) : steps;
    std::vector<at::Tensor> pieces;
    for (int64_t first = 0; first < steps; first += size) {
      const auto pick = [&](const at::Tensor& all) {
        return all.defined() ? all.slice(0, first, first + size) : all;
      };
      const auto [scores, value] = Run(pick);
      const at::Tensor next = pick(next_value_obs_);
      pieces.push_back(
          at::stack({scores.log_prob, value,
                     critic_.Forward(shares_layers() ? policy_.Features(next) : next).squeeze(1)}));
    }
    return at::cat(pieces, 1);
  }

  const Workspace& work_;
  const Config& config_;
  const Network& policy_;
  const Network& critic_;
  at::Tensor obs_, value_obs_, next_value_obs_, mask_, action_;
  at::Tensor order_, index_;
  at::Tensor table_;  // Rows: behaviour log-probability, advantage, value target, weight.
  at::Generator generator_;
};

absl::StatusOr<std::vector<Model>> ModelsFor(const Config& config, const EnvSpec& env) {
  const bool normalize = config.ppo.normalize_obs;
  std::vector<Model> models(2);
  ASSIGN_OR_RETURN(models[kPolicy], Model::Create(Plan::kPolicy, PolicyInput(env), config.model,
                                                  env.actions, /*output_gain=*/0.01, normalize));
  const Field features = {kFeatures, {models[kPolicy].layers.back().inputs}};
  if (env.is_continuous()) {
    models[kPolicy].layers.push_back({Layer::Type::kGaussian, env.actions, 2 * env.actions});
    models[kPolicy].head = Model::Head::kGaussian;
  }
  // Convolutions are too dear to run twice.
  const bool shares = config.model.type != "mlp" && CriticInput(env) == PolicyInput(env);
  ASSIGN_OR_RETURN(models[kValue], shares ? Model::Create("value", features, {.hidden = {}}, 1, 1)
                                          : Model::Create("value", CriticInput(env), config.model,
                                                          1, 1, normalize));
  if (config.ppo.normalize_rewards) {
    models.push_back({.name = "reward",
                      .input = {},
                      .layers = {{Layer::Type::kNormalize, 1, 1}},
                      .training = {.rate = 0}});
  }
  return models;
}

}  // namespace

absl::StatusOr<Plan> PlanPpo(const Config& config, const EnvSpec& env) {
  const int64_t steps = config.rollouts() * config.learner.rollout;
  const int64_t updates = (steps + config.learner.batch_size - 1) / config.learner.batch_size;
  const std::string critic_input = CriticInput(env).name;
  // Two complete batches and every environment's unfinished rollout fit with a batch to spare.
  Plan plan = {.replay = {.capacity = 4 * steps,
                          .sampler = Fifo{},
                          .window = Rollout{config.learner.rollout}},
               .windows = config.rollouts(),
               .passes = config.learner.epochs,
               .updates_per_pass = updates,
               .terms = {kPpoTerms.begin(), kPpoTerms.end()},
               .create = [=](const Workspace& work) {
                 return std::make_unique<Ppo>(work, critic_input, updates);
               }};
  ASSIGN_OR_RETURN(plan.models, ModelsFor(config, env));
  ASSIGN_OR_RETURN(
      plan.replay.spec,
      RecordedSpec(
          env, {fields::kObs, critic_input, fields::kNextPrefix + critic_input, fields::kActionMask,
                fields::kPlayer, "next_player", fields::kAction, fields::kLogProb, fields::kReward,
                fields::kTerminated, fields::kTruncated, fields::kPolicyVersion}));
  return plan;
}

}  // namespace rollpack
