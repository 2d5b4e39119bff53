// Self-play by sampled regrets, with a critic that sees both players' cards (docs/algorithms.md).

#include "learner/algorithms/regret.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "learner/training/kernel_algorithm.h"
#include "learner/training/packed_episodes.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/recorded_spec.h"

namespace rollpack {
namespace {

std::vector<Key> RegretKeys(Config& config) {
  auto& regret = config.settings<RegretSettings>();
  return {
      {"regret", "epsilon", Key::Real{&regret.epsilon, 0, 1}},
      {"regret", "entropy_start", Key::Real{&regret.entropy_start, 1e-9, 1e3}},
      {"regret", "entropy_end", Key::Real{&regret.entropy_end, 1e-9, 1e3}},
      {"regret", "floor", Key::Real{&regret.floor, -100, 0}},
      {"regret", "critic_rate", Key::Real{&regret.critic_rate, 1e-6, 1e6}},
      {"regret", "average_rate", Key::Real{&regret.average_rate, 1e-9, 1}},
      {"regret", "magnet", Key::Real{&regret.magnet, 0, 1e3}},
  };
}

absl::StatusOr<AlgorithmSpec> SpecifyRegret(const Config& config, const EnvSpec& env) {
  if (!env.observation.Find(fields::kPlayer) || env.is_continuous() || env.longest_episode == 0) {
    return Invalid("learner.algorithm: regret needs a game for two, with discrete actions and a ",
                   "known longest episode, such as kuhn, leduc or holdem");
  }
  const auto regret = config.settings<RegretSettings>();
  // A batch is whole episodes, each padded to the longest. With fewer than two for each
  // environment, long episodes would span more versions than learner.max_lag allows.
  const int64_t length = env.longest_episode;
  const int64_t episodes = std::max(
      {config.learner.batch_size / length, config.learner.accumulate, 2 * config.total_envs()});
  AlgorithmSpec spec = {.replay = {.capacity = (3 * episodes + 3 * config.total_envs()) * length,
                                   .sampler = Fifo{},
                                   .window = Sequence{length}},
                        .windows = episodes,
                        .exploration = {static_cast<float>(regret.epsilon)},
                        .passes = config.learner.epochs,
                        .terms = {"policy_loss", "value_loss", "entropy"}};
  ASSIGN_OR_RETURN(
      spec.replay.spec,
      RecordedSpec(env, {fields::kObs, fields::kValueObs, fields::kActionMask, fields::kPlayer,
                         fields::kAction, fields::kLogProb, fields::kReward, fields::kTerminated,
                         fields::kTruncated, fields::kPolicyVersion}));
  ASSIGN_OR_RETURN(Model actor,
                   Model::Create("actor", PolicyInput(env), config.model, env.actions, 0));
  ASSIGN_OR_RETURN(Model critic, Model::Create("value", CriticInput(env), CriticModel(config, env),
                                               env.actions, 0));
  actor.training.beta1 = 0;  // Momentum would widen the circles.
  critic.training.rate = regret.critic_rate;
  spec.models = {actor, critic, actor.UntrainedCopy(AlgorithmSpec::kPolicy)};
  return spec;
}

class Regret final : public KernelAlgorithm {
 public:
  explicit Regret(const Workspace& workspace)
      : KernelAlgorithm(workspace), settings_(workspace.config.settings<RegretSettings>()) {}

  // The actor circles around an equilibrium, and its moving average lies nearer to the middle.
  absl::Status FinishUpdate() override {
    return MoveCopy(kAverage, static_cast<float>(settings_.average_rate));
  }

 private:
  // Positions in AlgorithmSpec::models.
  enum : uint8_t { kActor, kCritic, kAverage };

  absl::Status SetUp() override {
    const Block& batch = workspace().batch;
    ASSIGN_OR_RETURN(packed_,
                     PackedEpisodes::Create(batch, used_block(), {fields::kObs, fields::kValueObs},
                                            workspace().config.learner.accumulate, launcher()));
    const auto add_pass = [&](size_t model,
                              Module::Keep keep) -> absl::StatusOr<const NetworkPass*> {
      ASSIGN_OR_RETURN(Module* const module, AddModule(model));
      return packed_->AddPass(*module, keep);
    };
    ASSIGN_OR_RETURN(actor_, add_pass(kActor, Module::Keep::kForWeights));
    ASSIGN_OR_RETURN(critic_, add_pass(kCritic, Module::Keep::kForWeights));
    if (settings_.magnet > 0) {
      ASSIGN_OR_RETURN(average_, add_pass(kAverage, Module::Keep::kNothing));
    }
    ASSIGN_OR_RETURN(
        sums_, launcher().Zeros({{"sums", {sizeof(RegretSums) / sizeof(float)}}}, batch.rows()));
    return absl::OkStatus();
  }

  absl::Status ComputeTargets() override { return packed_->Pack(); }

  absl::Status Backpropagate(int64_t piece) override {
    RETURN_IF_ERROR(RunBoth(
        *actor_, [&] { return packed_->Forward(*actor_, piece); }, *critic_,
        [&] { return packed_->Forward(*critic_, piece); }));
    if (average_ != nullptr) RETURN_IF_ERROR(packed_->Forward(*average_, piece));
    const Team::Range episodes = packed_->EpisodesIn(piece);
    const int64_t count = episodes.end - episodes.begin;
    auto* const sums = ArrayOf<RegretSums>(*sums_, "sums");
    RETURN_IF_ERROR(launcher().Launch(
        RegretGradients{
            static_cast<float>(workspace().config.learner.gamma),
            static_cast<float>(settings_.epsilon),
            static_cast<float>(settings_.floor),
            static_cast<float>(settings_.magnet),
            static_cast<float>(settings_.entropy_start),
            static_cast<float>(std::log(settings_.entropy_end / settings_.entropy_start)),
            limits(),
            packed_->length(),
            episodes,
            packed_->episodes(),
            BatchField<int64_t>(fields::kAction),
            BatchField<float>(fields::kLogProb),
            BatchField<float>(fields::kReward),
            BatchField<uint8_t>(fields::kPlayer),
            Legal(fields::kActionMask),
            actor_->outputs(),
            average_ != nullptr ? average_->outputs() : nullptr,
            critic_->outputs(),
            actor_->output_gradient(),
            critic_->output_gradient(),
            sums},
        Launcher::TeamsFor(count)));
    const float share = static_cast<float>(count) / static_cast<float>(workspace().batch.rows());
    RETURN_IF_ERROR(LaunchLoss(
        AverageRegretGradients{episodes, share, workspace().env.actions, packed_->episodes(), sums,
                               actor_->output_gradient(), critic_->output_gradient(), terms()},
        actor_->RowsIn(piece)));
    return RunBoth(
        *actor_, [&] { return actor_->Backward(piece); }, *critic_,
        [&] { return critic_->Backward(piece); });
  }

  const RegretSettings settings_;
  std::optional<PackedEpisodes> packed_;
  const NetworkPass* actor_ = nullptr;
  const NetworkPass* critic_ = nullptr;
  const NetworkPass* average_ = nullptr;  // Null without a magnet.
  std::optional<Block> sums_;
};

}  // namespace

AlgorithmDefinition DefineRegret() {
  return {"regret",           RegretKeys, nullptr, SpecifyRegret, KernelAlgorithm::Create<Regret>,
          {"learner.rollout"}};
}

}  // namespace rollpack
