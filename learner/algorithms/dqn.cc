// Double, duelling DQN from prioritized replay: of n-step transitions or, with memory, of
// sequences.

#include "learner/algorithms/dqn.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "learner/training/kernel_algorithm.h"
#include "learner/training/replay_keys.h"
#include "rollpack/batch.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/recorded_spec.h"

namespace rollpack {
namespace {

constexpr const char* kNextObs = "next_obs";
constexpr const char* kNextMask = "next_action_mask";

std::vector<Key> DqnKeys(Config& config) {
  auto& dqn = config.settings<DqnSettings>();
  return {
      {"dqn", "capacity", Key::Integer{&dqn.capacity, 1, INT64_MAX}},
      {"dqn", "min_size", Key::Integer{&dqn.min_size, 1, INT64_MAX}},
      {"dqn", "samples_per_insert", Key::Real{&dqn.samples_per_insert, 1e-3, 1e6}},
      {"dqn", "n_step", Key::Integer{&dqn.n_step, 1, 1000}},
      {"dqn", "alpha", Key::Real{&dqn.alpha, 0, 10}},
      {"dqn", "beta", Key::Real{&dqn.beta, 0, 10}},
      {"dqn", "epsilon", Key::Real{&dqn.epsilon, 0, 1}},
      {"dqn", "epsilon_spread", Key::Real{&dqn.epsilon_spread, 0, 100}},
      {"dqn", "target_batches", Key::Integer{&dqn.target_batches, 1, INT64_MAX}},
      {"dqn", "sequence", Key::Integer{&dqn.sequence, 1, 4096}, /*fixed_on_resume=*/true},
      {"dqn", "burn_in", Key::Integer{&dqn.burn_in, 0, 4096}, /*fixed_on_resume=*/true},
  };
}

// The steps that are trained on in one window.
int64_t StepsInWindow(const Config& config) {
  return config.model.has_memory() ? config.settings<DqnSettings>().sequence : 1;
}
int64_t WindowsFor(int64_t steps, const Config& config) {
  return (steps - 1) / StepsInWindow(config) + 1;
}

absl::Status CheckDqn(const Config& config) {
  const auto dqn = config.settings<DqnSettings>();
  if (!config.model.has_memory())
    return CheckCapacity(config, dqn.capacity, dqn.min_size, dqn.n_step);
  const int64_t sequences = WindowsFor(config.learner.batch_size, config);
  if (config.learner.accumulate > sequences) {
    return Invalid("learner.accumulate: cannot cut ", sequences, " sequences into ",
                   config.learner.accumulate, " pieces");
  }
  return CheckCapacity(config, dqn.capacity, dqn.min_size, dqn.burn_in + dqn.sequence);
}

std::vector<std::pair<const char*, double>> DqnBufferKeys(const ReplayOptions& options) {
  const auto& sampler = std::get<Prioritized>(options.sampler);
  const auto* const sequence = std::get_if<Sequence>(&options.window);
  const auto steps = static_cast<double>(sequence != nullptr ? sequence->stride : 1);
  std::vector<std::pair<const char*, double>> keys = {
      {"dqn.capacity", options.capacity},
      {"dqn.min_size", static_cast<double>(options.limiter->min_size) * steps},
      {"dqn.samples_per_insert", options.limiter->samples_per_insert * steps},
      {"dqn.alpha", sampler.alpha},
      {"dqn.beta", sampler.beta}};
  if (const auto* const window = std::get_if<NStep>(&options.window))
    keys.insert(keys.end(), {{"dqn.n_step", window->n}, {"learner.gamma", window->gamma}});
  return keys;
}

absl::StatusOr<AlgorithmSpec> SpecifyDqn(const Config& config, const EnvSpec& env) {
  if (env.is_continuous() || env.observation.Find(fields::kPlayer)) {
    return Invalid(
        "learner.algorithm: dqn needs one player and discrete actions, one a step; use ppo");
  }
  const auto dqn = config.settings<DqnSettings>();
  const int64_t size = WindowsFor(config.learner.batch_size, config);
  AlgorithmSpec spec = {
      .replay = {.capacity = dqn.capacity,
                 .sampler = Prioritized{dqn.alpha, dqn.beta},
                 .window = NStep{dqn.n_step, config.learner.gamma},
                 .limiter = LimiterFor(
                     config, dqn.samples_per_insert / static_cast<double>(StepsInWindow(config)),
                     WindowsFor(dqn.min_size, config), size)},
      .windows = size,
      .terms = {"td_loss", "td_error", "q_values"},
      .if_training_is_slowest = {"dqn.samples_per_insert", "lower"},
      .buffer_keys = DqnBufferKeys};
  ASSIGN_OR_RETURN(
      spec.replay.spec,
      RecordedSpec(env, {fields::kObs, kNextObs, kNextMask, fields::kAction, fields::kReward,
                         fields::kTerminated, fields::kTruncated, fields::kPolicyVersion}));

  ASSIGN_OR_RETURN(Model model, Model::Create(AlgorithmSpec::kPolicy, PolicyInput(env),
                                              config.model, 1 + env.actions, /*output_gain=*/0.1));
  model.layers.push_back({Layer::Type::kDuelling, 1 + env.actions, env.actions});
  model.head = Model::Head::kGreedy;
  spec.models = {model, model.UntrainedCopy("target")};
  if (config.model.has_memory())
    spec.replay.window = Sequence{dqn.burn_in + dqn.sequence, dqn.sequence};
  RETURN_IF_ERROR(RecordStates(std::array{kState}, spec));

  // As in Ape-X: from epsilon down to epsilon^(1 + spread), evenly in the exponent.
  const int64_t envs = config.total_envs();
  for (int64_t i = 0; i < envs; ++i) {
    const double rank =
        static_cast<double>(i) / static_cast<double>(std::max<int64_t>(envs - 1, 1));
    spec.exploration.push_back(
        static_cast<float>(std::pow(dqn.epsilon, 1 + dqn.epsilon_spread * rank)));
  }
  return spec;
}

// What the two kinds of DQN share.
class QLearning : public KernelAlgorithm {
 public:
  absl::Status BeginUpdate(int64_t version, int64_t /*update*/) final {
    return version % settings().target_batches == 0 ? MoveCopy(kTarget, 1) : absl::OkStatus();
  }

  std::optional<Block> priorities() const final { return priorities_; }

 protected:
  explicit QLearning(const Workspace& workspace)
      : KernelAlgorithm(workspace), settings_(workspace.config.settings<DqnSettings>()) {}

  virtual absl::Status Bind(Module& online, Module& target, int64_t pieces) = 0;

  const DqnSettings& settings() const { return settings_; }

 private:
  // Positions in AlgorithmSpec::models.
  enum : uint8_t { kOnline, kTarget };

  absl::Status SetUp() final {
    ASSIGN_OR_RETURN(Module* const online, AddModule(kOnline));
    ASSIGN_OR_RETURN(Module* const target, AddModule(kTarget));
    ASSIGN_OR_RETURN(priorities_, launcher().Zeros({{"priorities"}}, workspace().batch.rows()));
    return Bind(*online, *target, workspace().config.learner.accumulate);
  }

  const DqnSettings settings_;
  std::optional<Block> priorities_;
};

class Dqn final : public QLearning {
 public:
  explicit Dqn(const Workspace& workspace) : QLearning(workspace) {}

 private:
  absl::Status Bind(Module& online, Module& target, int64_t pieces) override {
    using enum Module::Keep;
    const Block& batch = workspace().batch;
    ASSIGN_OR_RETURN(q_, NewPass(online, batch, fields::kObs, pieces, kForWeights));
    ASSIGN_OR_RETURN(next_q_, NewPass(online, batch, kNextObs, pieces, kNothing));
    ASSIGN_OR_RETURN(next_target_q_, NewPass(target, batch, kNextObs, pieces, kNothing));
    return absl::OkStatus();
  }

  absl::Status Backpropagate(int64_t piece) override {
    RETURN_IF_ERROR(next_target_q_->Forward(piece));
    RETURN_IF_ERROR(next_q_->Forward(piece));
    RETURN_IF_ERROR(q_->Forward(piece));
    const Team::Range rows = q_->RowsIn(piece);
    RETURN_IF_ERROR(LaunchLoss(
        DqnLoss{steps(), q_->outputs(), next_q_->outputs(), next_target_q_->outputs(),
                Legal(kNextMask), q_->output_gradient(), BatchField<int64_t>(fields::kAction),
                BatchField<float>(fields::kReward), BatchField<float>("discount"),
                BatchField<float>(Batch::kWeights), FloatsOf(*priorities()), rows, terms()},
        rows));
    return q_->Backward(piece);
  }

  std::optional<NetworkPass> q_;
  std::optional<NetworkPass> next_q_;
  std::optional<NetworkPass> next_target_q_;
};

class SequenceDqn final : public QLearning {
 public:
  explicit SequenceDqn(const Workspace& workspace)
      : QLearning(workspace),
        sequences_(workspace.batch.rows()),
        length_(steps() / sequences_),
        state_size_(workspace.spec.models[0].state_size()) {}

 private:
  absl::Status Bind(Module& online, Module& target, int64_t pieces) override {
    const Field& obs = online.input();
    ASSIGN_OR_RETURN(
        inputs_,
        launcher().Zeros({{obs.name, {length_ + 1, obs.elements()}, obs.dtype}}, sequences_));
    ASSIGN_OR_RETURN(q_, NewPass(online, *inputs_, obs.name, pieces, Module::Keep::kForWeights));
    ASSIGN_OR_RETURN(target_q_,
                     NewPass(target, *inputs_, obs.name, pieces, Module::Keep::kNothing));
    return absl::OkStatus();
  }

  absl::Status ComputeTargets() override {
    return launcher().Launch(StartSequences{sequences_,
                                            length_,
                                            PolicyInput(workspace().env).bytes(),
                                            BatchField<std::byte>(fields::kObs),
                                            BatchField<std::byte>(kNextObs),
                                            inputs_->data(0),
                                            state_size_,
                                            BatchField<float>(kState),
                                            {q_->state(), target_q_->state()}},
                             sequences_);
  }

  absl::Status Backpropagate(int64_t piece) override {
    RETURN_IF_ERROR(target_q_->Forward(piece));
    RETURN_IF_ERROR(q_->Forward(piece));
    const Team::Range rows = q_->RowsIn(piece);
    const Team::Range own = {rows.begin / (length_ + 1), rows.end / (length_ + 1)};
    RETURN_IF_ERROR(LaunchLoss(
        SequenceDqnLoss{sequences_, length_, settings().burn_in, settings().n_step,
                        static_cast<float>(workspace().config.learner.gamma), q_->outputs(),
                        target_q_->outputs(), q_->output_gradient(), Legal(kNextMask),
                        BatchField<bool>("valid"), BatchField<int64_t>(fields::kAction),
                        BatchField<float>(fields::kReward), BatchField<bool>(fields::kTerminated),
                        BatchField<float>(kState), state_size_, BatchField<float>(Batch::kWeights),
                        FloatsOf(*priorities()), own, terms()},
        own));
    return q_->Backward(piece);
  }

  const int64_t sequences_;
  const int64_t length_;
  const int64_t state_size_;
  std::optional<Block> inputs_;
  std::optional<NetworkPass> q_;
  std::optional<NetworkPass> target_q_;
};

absl::StatusOr<std::unique_ptr<Algorithm>> CreateDqn(const Workspace& workspace) {
  return workspace.config.model.has_memory() ? KernelAlgorithm::Create<SequenceDqn>(workspace)
                                             : KernelAlgorithm::Create<Dqn>(workspace);
}

}  // namespace

AlgorithmDefinition DefineDqn() {
  return {"dqn",
          DqnKeys,
          CheckDqn,
          SpecifyDqn,
          CreateDqn,
          {"learner.epochs", "learner.rollout", "learner.max_lag"},
          /*allows_memory=*/true};
}

}  // namespace rollpack
