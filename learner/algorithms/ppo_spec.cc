// PPO's keys, and the networks and batches that it asks for.

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "learner/algorithms/ppo.h"
#include "learner/network/image_layers.h"
#include "rollpack/learner/algorithm.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/recorded_spec.h"

namespace rollpack {
namespace {

std::vector<Key> PpoKeys(Config& config) {
  auto& ppo = config.settings<PpoSettings>();
  return {
      {"ppo", "clip", Key::Real{&ppo.clip, 1e-6, 1e3}},
      {"ppo", "lambda", Key::Real{&ppo.lambda, 0, 1}},
      {"ppo", "entropy_weight", Key::Real{&ppo.entropy_weight, 0, 1e3}},
      {"ppo", "final_entropy", Key::Real{&ppo.final_entropy, 0, 1e3}},
      {"ppo", "value_weight", Key::Real{&ppo.value_weight, 0, 1e3}},
      {"ppo", "target_kl", Key::Real{&ppo.target_kl, 1e-9, 1e3}},
      {"ppo", "initial_std", Key::Real{&ppo.initial_std, 1e-3, 1e3}},
      {"ppo", "normalize_obs", Key::Flag{&ppo.normalize_obs}, /*fixed_on_resume=*/true},
      {"ppo", "normalize_rewards", Key::Flag{&ppo.normalize_rewards}, /*fixed_on_resume=*/true},
  };
}

// A batch holds one rollout for each environment, and at least one gradient update's steps.
int64_t RolloutsInBatch(const Config& config) {
  const Config::Learner& learner = config.learner;
  return std::max(config.total_envs(),
                  (learner.batch_size + learner.rollout - 1) / learner.rollout);
}

// With memory, a gradient update is of whole rollouts.
int64_t RolloutsInUpdate(const Config& config) {
  return (config.learner.batch_size - 1) / config.learner.rollout + 1;
}

absl::Status CheckPpo(const Config& config) {
  if (config.model.has_memory() && config.learner.accumulate > RolloutsInUpdate(config)) {
    return Invalid("learner.accumulate: cannot cut ", RolloutsInUpdate(config), " rollouts into ",
                   config.learner.accumulate, " pieces");
  }
  const int64_t steps = RolloutsInBatch(config) * config.learner.rollout;
  if (steps <= Config::kMaxBatchSteps) return absl::OkStatus();
  return Invalid("actors.count x actors.envs x learner.rollout is ", steps,
                 " steps a batch; the limit is ", Config::kMaxBatchSteps);
}

// Convolutions cost too much to run twice, so an image policy's critic is one layer on the policy's
// features. Only the policy's memory has a recorded state, so its critic is an mlp on its features.
absl::StatusOr<Model> PpoCritic(const Config& config, const EnvSpec& env, const Model& policy) {
  const Config::Model& model = config.model;
  const bool convolves = model.type != "mlp" && HasImage(policy.input, model);
  if (CriticInput(env) != policy.input || !(convolves || model.has_memory())) {
    return Model::Create("value", CriticInput(env), CriticModel(config, env), 1, 1,
                         config.settings<PpoSettings>().normalize_obs);
  }
  const Config::Model on_top = {convolves ? std::vector<int64_t>() : model.hidden,
                                model.activation};
  return Model::Create("value", policy.OutputOf(Model::Part::kEncoder), on_top, 1, 1);
}

absl::StatusOr<std::vector<Model>> PpoModels(const Config& config, const EnvSpec& env) {
  const auto ppo = config.settings<PpoSettings>();
  const ActionValues values = ActionValues::For(env, nullptr);
  ASSIGN_OR_RETURN(Model policy,
                   Model::Create(AlgorithmSpec::kPolicy, PolicyInput(env), config.model,
                                 values.width, /*output_gain=*/0.01, ppo.normalize_obs));
  if (env.is_continuous()) {
    if (values.has_reals)
      policy.layers.push_back(
          {Layer::Type::kGaussian, values.width, values.outputs(), ppo.initial_std});
    policy.head = env.is_composite() ? Model::Head::kComposite : Model::Head::kGaussian;
  }
  ASSIGN_OR_RETURN(Model critic, PpoCritic(config, env, policy));
  std::vector<Model> models = {std::move(policy), std::move(critic)};
  if (ppo.normalize_rewards) {
    models.push_back({.name = "reward",
                      .input = {"return"},
                      .layers = {{Layer::Type::kNormalize, 1, 1}},
                      .training = {.rate = 0}});
  }
  return models;
}

absl::StatusOr<AlgorithmSpec> SpecifyPpo(const Config& config, const EnvSpec& env) {
  const int64_t steps = RolloutsInBatch(config) * config.learner.rollout;
  const int64_t update = config.model.has_memory()
                             ? RolloutsInUpdate(config) * config.learner.rollout
                             : config.learner.batch_size;
  // Two complete batches and every environment's unfinished rollout fit, with a batch to spare.
  AlgorithmSpec spec = {
      .replay = {.capacity = 4 * steps,
                 .sampler = Fifo{},
                 .window = Rollout{config.learner.rollout}},
      .windows = RolloutsInBatch(config),
      .passes = config.learner.epochs,
      .updates_per_pass = (steps + update - 1) / update,
      .terms = {"policy_loss", "entropy", "approx_kl", "clip_fraction", "value_loss"},
      .batch_terms = {"explained_variance"}};
  if (const double limit = config.settings<PpoSettings>().target_kl; limit > 0)
    spec.pass_limit = {/*term=*/2, limit};
  ASSIGN_OR_RETURN(spec.models, PpoModels(config, env));
  if (spec.models[0].layers.back().type == Layer::Type::kGaussian)
    spec.batch_terms.emplace_back("action_std");
  const std::string critic_input = CriticInput(env).name;
  ASSIGN_OR_RETURN(
      spec.replay.spec,
      RecordedSpec(
          env, {fields::kObs, critic_input, fields::kNextPrefix + critic_input, fields::kActionMask,
                fields::kPlayer, "next_player", fields::kAction, fields::kLogProb, fields::kReward,
                fields::kTerminated, fields::kTruncated, fields::kPolicyVersion}));
  RETURN_IF_ERROR(RecordStates(std::array{kState, kNextState}, spec));
  return spec;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Algorithm>> CreatePpo(const Workspace& workspace);  // In ppo.cc.

AlgorithmDefinition DefinePpo() {
  // With large returns, clipping the critic's gradient leaves too little of the memory's.
  return {"ppo",
          PpoKeys,
          CheckPpo,
          SpecifyPpo,
          CreatePpo,
          {},
          /*allows_memory=*/true,
          {"ppo.normalize_rewards"}};
}

}  // namespace rollpack
