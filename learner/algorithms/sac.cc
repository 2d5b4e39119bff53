// Soft actor-critic, with two critics and a tuned temperature. One step of the optimizer updates
// the policy, the critics and the temperature together.

#include "learner/algorithms/sac.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "learner/config/seeds.h"
#include "learner/training/kernel_algorithm.h"
#include "learner/training/replay_keys.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/recorded_spec.h"

namespace rollpack {
namespace {

constexpr const char* kCriticInput = "critic_input";
constexpr std::array kCritics = {"q1", "q2"};
// Unless the model is an mlp, the critics read the features of an encoder that they share.
constexpr const char* kCriticEncoder = "q_encoder";
constexpr const char* kTemperature = "temperature";
constexpr const char* kTargetPrefix = "target_";

std::vector<Key> SacKeys(Config& config) {
  auto& sac = config.settings<SacSettings>();
  return {
      {"sac", "capacity", Key::Integer{&sac.capacity, 1, INT64_MAX}},
      {"sac", "min_size", Key::Integer{&sac.min_size, 1, INT64_MAX}},
      {"sac", "samples_per_insert", Key::Real{&sac.samples_per_insert, 1e-3, 1e6}},
      {"sac", "n_step", Key::Integer{&sac.n_step, 1, 1000}},
      {"sac", "tau", Key::Real{&sac.tau, 1e-9, 1}},
      {"sac", "temperature", Key::Real{&sac.temperature, 0, 1e6}},
      {"sac", "tune_temperature", Key::Flag{&sac.tune_temperature}},
      {"sac", "target_entropy", Key::Real{&sac.target_entropy, -100, 100}},
  };
}

absl::Status CheckSac(const Config& config) {
  const auto sac = config.settings<SacSettings>();
  return CheckCapacity(config, sac.capacity, sac.min_size, sac.n_step);
}

std::vector<std::pair<const char*, double>> SacBufferKeys(const ReplayOptions& options) {
  const auto& [n, gamma] = std::get<NStep>(options.window);
  return {{"sac.capacity", options.capacity},
          {"sac.min_size", options.limiter->min_size},
          {"sac.samples_per_insert", options.limiter->samples_per_insert},
          {"sac.n_step", n},
          {"learner.gamma", gamma}};
}

absl::StatusOr<std::vector<Model>> SacModels(const Config& config, const EnvSpec& env) {
  ASSIGN_OR_RETURN(Model policy,
                   Model::Create(AlgorithmSpec::kPolicy, PolicyInput(env), config.model,
                                 2 * env.actions, /*output_gain=*/0.01));
  policy.head = Model::Head::kSquashed;
  std::vector<Model> critics;
  Config::Model on_top = CriticModel(config, env);
  int64_t features = CriticInput(env).elements();
  if (on_top.type != "mlp") {
    ASSIGN_OR_RETURN(const Model whole,
                     Model::Create(kCriticEncoder, CriticInput(env), on_top, 1, 1));
    features = critics.emplace_back(whole.Slice(0, whole.head_layer())).slice_outputs;
    on_top.type = "mlp";
  }
  for (const char* name : kCritics) {
    ASSIGN_OR_RETURN(critics.emplace_back(),
                     Model::Create(name, {kCriticInput, {features + env.actions}}, on_top, 1, 1));
  }
  std::vector<Model> models = {policy, {kTemperature, {}, {{Layer::Type::kTemperature}}}};
  models.insert(models.end(), critics.begin(), critics.end());
  for (const Model& critic : critics)
    models.push_back(critic.UntrainedCopy(kTargetPrefix + critic.name));
  return models;
}

absl::StatusOr<AlgorithmSpec> SpecifySac(const Config& config, const EnvSpec& env) {
  const auto is_bound = [](float bound) { return std::abs(bound) < ActionScale::kUnbounded; };
  if (!env.is_continuous() || env.is_composite() || env.observation.Find(fields::kPlayer) ||
      !std::ranges::all_of(env.low, is_bound) || !std::ranges::all_of(env.high, is_bound)) {
    return Invalid("learner.algorithm: sac needs one player, and continuous actions with finite ",
                   "bounds; use ppo");
  }
  const auto sac = config.settings<SacSettings>();
  const int64_t size = config.learner.batch_size;
  AlgorithmSpec spec = {
      .replay = {.capacity = sac.capacity,
                 .window = NStep{sac.n_step, config.learner.gamma},
                 .limiter = LimiterFor(config, sac.samples_per_insert, sac.min_size, size)},
      .windows = size,
      .starts_at_random = true,
      .terms = {"q_loss", "q_values", "policy_loss", "entropy", "action_std", "temperature"},
      .if_training_is_slowest = {"sac.samples_per_insert", "lower"},
      .buffer_keys = SacBufferKeys};
  const std::string critic_input = CriticInput(env).name;
  ASSIGN_OR_RETURN(
      spec.replay.spec,
      RecordedSpec(env, {fields::kObs, "next_obs", critic_input, fields::kNextPrefix + critic_input,
                         fields::kAction, fields::kReward, fields::kTerminated, fields::kTruncated,
                         fields::kPolicyVersion}));
  ASSIGN_OR_RETURN(spec.models, SacModels(config, env));
  return spec;
}

class Sac final : public KernelAlgorithm {
 public:
  explicit Sac(const Workspace& workspace)
      : KernelAlgorithm(workspace),
        settings_(workspace.config.settings<SacSettings>()),
        critic_field_(CriticInput(workspace.env)),
        temperature_(ModelNamed(kTemperature)) {}

  absl::Status BeginUpdate(int64_t version, int64_t /*update*/) override {
    return launcher().Launch(StoreValue<uint64_t>{
        seed(),
        SeedOfRank(SeedFor(workspace().config.run.seed, version), workspace().ranks.place().rank)});
  }

  absl::Status FinishUpdate() override {
    const std::vector<Model>& models = workspace().spec.models;
    for (size_t i = 0; i < models.size(); ++i) {
      if (!models[i].copy_of.empty())
        RETURN_IF_ERROR(MoveCopy(i, static_cast<float>(settings_.tau)));
    }
    return absl::OkStatus();
  }

 private:
  // The two critics, bound to one input.
  struct Critics {
    std::optional<Block> input;
    std::array<std::optional<NetworkPass>, 2> passes;

    const NetworkPass& operator[](size_t i) const { return *passes[i]; }
  };

  size_t ModelNamed(const std::string& name) const {
    const std::vector<Model>& models = workspace().spec.models;
    return std::ranges::find(models, name, &Model::name) - models.begin();
  }

  absl::Status SetUp() override {
    using enum Module::Keep;
    const Block& batch = workspace().batch;
    const int64_t pieces = workspace().config.learner.accumulate;
    ASSIGN_OR_RETURN(action_values_, UploadActionValues());
    ASSIGN_OR_RETURN(
        draws_, launcher().Zeros(
                    {{"noise", {action_values_.size}}, {"log_prob"}, {"seed", {}, DType::kUint64}},
                    steps()));
    RETURN_IF_ERROR(launcher().Clear(*workspace().gradients[temperature_]));
    ASSIGN_OR_RETURN(Module* const policy, AddModule(0));
    ASSIGN_OR_RETURN(policy_, NewPass(*policy, batch, fields::kObs, pieces, kForWeights));
    ASSIGN_OR_RETURN(next_policy_, NewPass(*policy, batch, "next_obs", pieces, kNothing));

    const std::string target = kTargetPrefix;
    if (ModelNamed(kCriticEncoder) < workspace().spec.models.size()) {
      ASSIGN_OR_RETURN(Module* const online, AddModule(ModelNamed(kCriticEncoder)));
      ASSIGN_OR_RETURN(Module* const copy, AddModule(ModelNamed(target + kCriticEncoder)));
      ASSIGN_OR_RETURN(encoder_, NewPass(*online, batch, critic_field_.name, pieces, kForWeights));
      ASSIGN_OR_RETURN(
          next_encoder_,
          NewPass(*copy, batch, fields::kNextPrefix + critic_field_.name, pieces, kNothing));
    }
    for (size_t k = 0; k < kCritics.size(); ++k) {
      ASSIGN_OR_RETURN(Module* const online, AddModule(ModelNamed(kCritics[k])));
      ASSIGN_OR_RETURN(Module* const copy, AddModule(ModelNamed(target + kCritics[k])));
      for (const auto& [critics, module, keep] :
           {std::tuple{&on_recorded_, online, encoder_ ? kForInputAndWeights : kForWeights},
            {&on_drawn_, online, kForInputAndWeights},
            {&on_next_, copy, kNothing}}) {
        if (!critics->input) {
          ASSIGN_OR_RETURN(critics->input, launcher().Zeros({module->input()}, steps()));
        }
        ASSIGN_OR_RETURN(critics->passes[k],
                         NewPass(*module, *critics->input, kCriticInput, pieces, keep));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ComputeTargets() override { return ToNetworkUnits(action_values_); }

  absl::Status Backpropagate(int64_t piece) override {
    const SacBatch batch = {steps(),
                            policy_->RowsIn(piece),
                            on_next_.input->spec()[0].elements() - action_values_.size,
                            action_values_.size,
                            static_cast<float>(settings_.temperature),
                            FloatsOf(workspace().weights[temperature_]),
                            terms()};
    RETURN_IF_ERROR(TrainCritics(batch, piece));
    RETURN_IF_ERROR(TrainPolicy(batch, piece));
    if (!settings_.tune_temperature || batch.rows.end < steps()) return absl::OkStatus();
    return launcher().Launch(SacTemperatureGradient{
        steps(), log_prob(), static_cast<float>(settings_.target_entropy * action_values_.size),
        FloatsOf(*workspace().gradients[temperature_])});
  }

  absl::Status TrainCritics(const SacBatch& batch, int64_t piece) {
    RETURN_IF_ERROR(next_policy_->Forward(piece));
    if (next_encoder_) RETURN_IF_ERROR(next_encoder_->Forward(piece));
    RETURN_IF_ERROR(Draw(batch, FeaturesOf(next_encoder_, fields::kNextPrefix), *next_policy_,
                         steps() * batch.actions, on_next_));
    RETURN_IF_ERROR(ForBoth(on_next_, [&](const NetworkPass& q) { return q.Forward(piece); }));

    const Critics& q = on_recorded_;
    if (encoder_) RETURN_IF_ERROR(encoder_->Forward(piece));
    RETURN_IF_ERROR(LaunchLoss(BuildCriticInput{batch, FeaturesOf(encoder_, ""), FloatsOf(*q.input),
                                                BatchField<float>(fields::kAction)},
                               batch.rows));
    RETURN_IF_ERROR(ForBoth(q, [&](const NetworkPass& one) { return one.Forward(piece); }));
    RETURN_IF_ERROR(LaunchLoss(SacCriticLoss{batch,
                                             BatchField<float>(fields::kReward),
                                             BatchField<float>("discount"),
                                             log_prob(),
                                             {on_next_[0].outputs(), on_next_[1].outputs()},
                                             {q[0].outputs(), q[1].outputs()},
                                             {q[0].output_gradient(), q[1].output_gradient()}},
                               batch.rows));
    RETURN_IF_ERROR(ForBoth(q, [&](const NetworkPass& one) { return one.Backward(piece); }));
    if (!encoder_) return absl::OkStatus();
    RETURN_IF_ERROR(LaunchLoss(
        SumFeatureGradients{
            batch, {q[0].input_gradient(), q[1].input_gradient()}, encoder_->output_gradient()},
        batch.rows));
    return encoder_->Backward(piece);
  }

  absl::Status TrainPolicy(const SacBatch& batch, int64_t piece) {
    const Critics& q = on_drawn_;
    RETURN_IF_ERROR(policy_->Forward(piece));
    RETURN_IF_ERROR(Draw(batch, FeaturesOf(encoder_, ""), *policy_, 0, q));
    RETURN_IF_ERROR(ForBoth(q, [&](const NetworkPass& one) { return one.Forward(piece); }));
    RETURN_IF_ERROR(LaunchLoss(SacPolicyLoss{batch,
                                             log_prob(),
                                             {q[0].outputs(), q[1].outputs()},
                                             {q[0].output_gradient(), q[1].output_gradient()}},
                               batch.rows));
    RETURN_IF_ERROR(ForBoth(q, [&](const NetworkPass& one) { return one.BackwardToInput(piece); }));
    RETURN_IF_ERROR(LaunchLoss(SacPolicyGradient{batch,
                                                 policy_->outputs(),
                                                 ArrayOf<float>(*draws_, "noise"),
                                                 {q[0].input_gradient(), q[1].input_gradient()},
                                                 policy_->output_gradient()},
                               batch.rows));
    return policy_->Backward(piece);
  }

  // Draws an action for each row, and makes the critics' input of it.
  absl::Status Draw(const SacBatch& batch, TypedArray features, const NetworkPass& policy,
                    uint64_t first_index, const Critics& critics) const {
    return LaunchLoss(
        BuildCriticInput{batch, features, FloatsOf(*critics.input), nullptr, policy.outputs(),
                         seed(), first_index, ArrayOf<float>(*draws_, "noise"), log_prob()},
        batch.rows);
  }

  template <typename Work>
  absl::Status ForBoth(const Critics& critics, Work work) {
    return RunBoth(
        critics[0], [&] { return work(critics[0]); }, critics[1], [&] { return work(critics[1]); });
  }

  // Without an encoder, the features are the critics' field, with this prefix to its name.
  TypedArray FeaturesOf(const std::optional<NetworkPass>& encoder, const char* prefix) const {
    if (encoder) return {encoder->output_block().data(0), DType::kFloat32};
    return {BatchField<std::byte>(prefix + critic_field_.name), critic_field_.dtype};
  }

  uint64_t* seed() const { return ArrayOf<uint64_t>(*draws_, "seed"); }
  float* log_prob() const { return ArrayOf<float>(*draws_, "log_prob"); }

  const SacSettings settings_;
  const Field critic_field_;
  const size_t temperature_;  // Its position in AlgorithmSpec::models.
  ActionValues action_values_;
  std::optional<Block> draws_;  // Of the latest Draw. Only the first row's seed is used.
  std::optional<NetworkPass> policy_;
  std::optional<NetworkPass> next_policy_;
  std::optional<NetworkPass> encoder_;
  std::optional<NetworkPass> next_encoder_;
  Critics on_recorded_;
  Critics on_drawn_;
  Critics on_next_;  // The targets.
};

}  // namespace

AlgorithmDefinition DefineSac() {
  return {"sac",
          SacKeys,
          CheckSac,
          SpecifySac,
          KernelAlgorithm::Create<Sac>,
          {"learner.epochs", "learner.rollout", "learner.max_lag"}};
}

}  // namespace rollpack
