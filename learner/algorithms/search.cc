// AlphaZero's training with Gumbel search: the actors play what a tree search on the learner's
// device chooses, and one network learns the search's policy and the games' outcomes.

#include "learner/algorithms/search.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <absl/strings/str_join.h>

#include "learner/search/game_planner.h"
#include "learner/training/kernel_algorithm.h"
#include "learner/training/packed_episodes.h"
#include "learner/training/replay_keys.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/recorded_spec.h"

namespace rollpack {
namespace {

std::vector<Key> SearchKeys(Config& config) {
  auto& search = config.settings<SearchSettings>();
  return {
      {"search", "simulations", Key::Integer{&search.simulations, 1, 10'000}},
      {"search", "considered", Key::Integer{&search.considered, 1, EnvSpec::kMaxActions}},
      {"search", "value_scale", Key::Real{&search.value_scale, 0, 1e3}},
      {"search", "epsilon", Key::Real{&search.epsilon, 0, 0.5}},
      {"search", "lambda", Key::Real{&search.lambda, 0, 1}},
      {"search", "value_weight", Key::Real{&search.value_weight, 0, 1e3}},
      {"search", "capacity", Key::Integer{&search.capacity, 1, INT64_MAX}},
      {"search", "min_size", Key::Integer{&search.min_size, 1, INT64_MAX}},
      {"search", "samples_per_insert", Key::Real{&search.samples_per_insert, 1e-3, 1e6}},
  };
}

absl::Status CheckSearch(const Config& config) {
  const std::vector<std::string> games = BoardGameNames();
  if (std::ranges::count(games, config.env.name) > 0) return absl::OkStatus();
  return Invalid("learner.algorithm: search needs the rules of the game, so env.name must be ",
                 absl::StrJoin(games, " or "), ", and not ", Quote(config.env.name),
                 "; for another game, see rollpack.search");
}

std::shared_ptr<const Planner> CreateSearchPlanner(const Config& config, const EnvSpec& env) {
  const auto search = config.settings<SearchSettings>();
  return CreateGamePlanner(
      config.env.name, env,
      {static_cast<int32_t>(search.simulations), static_cast<int32_t>(search.considered),
       static_cast<float>(search.value_scale), static_cast<float>(config.learner.gamma)});
}

std::vector<std::pair<const char*, double>> SearchBufferKeys(const ReplayOptions& options) {
  const auto length = static_cast<double>(std::get<Sequence>(options.window).length);
  return {{"search.capacity", options.capacity},
          {"search.min_size", options.limiter->min_size},
          {"search.samples_per_insert", options.limiter->samples_per_insert * length}};
}

// The buffer samples whole games, each padded to the longest. learner.batch_size and
// search.samples_per_insert count those padded steps.
absl::StatusOr<AlgorithmSpec> SpecifySearch(const Config& config, const EnvSpec& env) {
  const std::shared_ptr<const Planner> planner = CreateSearchPlanner(config, env);
  if (planner == nullptr) return Invalid("the actors do not play ", config.env.name);
  const auto search = config.settings<SearchSettings>();
  const int64_t length = env.longest_episode;
  RETURN_IF_ERROR(CheckCapacity(config, search.capacity, search.min_size, length));
  const int64_t games = std::max(config.learner.batch_size / length, config.learner.accumulate);
  AlgorithmSpec spec = {
      .replay = {.capacity = search.capacity,
                 .window = Sequence{length},
                 .limiter =
                     LimiterFor(config, search.samples_per_insert / static_cast<double>(length),
                                search.min_size, games)},
      .windows = games,
      .exploration = {static_cast<float>(search.epsilon)},
      .terms = {"policy_loss", "value_loss", "entropy"},
      .if_training_is_slowest = {"search.samples_per_insert", "lower"},
      .if_inference_is_slowest = {"search.simulations", "lower"},
      .buffer_keys = SearchBufferKeys};
  ASSIGN_OR_RETURN(
      const Spec recorded,
      RecordedSpec(env, {fields::kObs, fields::kActionMask, fields::kLogProb, fields::kReward,
                         fields::kTerminated, fields::kTruncated, fields::kPolicyVersion}));
  std::vector<Field> row = planner->extra_fields().fields();
  row.insert(row.begin(), recorded.fields().begin(), recorded.fields().end());
  ASSIGN_OR_RETURN(spec.replay.spec, Spec::Create(std::move(row)));
  ASSIGN_OR_RETURN(Model policy,
                   Model::Create(AlgorithmSpec::kPolicy, PolicyInput(env), config.model,
                                 env.actions + 1, /*output_gain=*/0.01));
  policy.head = Model::Head::kSoftmaxAndValue;
  spec.models = {policy};
  return spec;
}

class Search final : public KernelAlgorithm {
 public:
  explicit Search(const Workspace& workspace)
      : KernelAlgorithm(workspace), settings_(workspace.config.settings<SearchSettings>()) {}

 private:
  absl::Status SetUp() override {
    ASSIGN_OR_RETURN(packed_,
                     PackedEpisodes::Create(workspace().batch, used_block(), {fields::kObs},
                                            workspace().config.learner.accumulate, launcher()));
    ASSIGN_OR_RETURN(Module* const module, AddModule(0));
    ASSIGN_OR_RETURN(pass_, packed_->AddPass(*module, Module::Keep::kForWeights));
    return absl::OkStatus();
  }

  absl::Status ComputeTargets() override { return packed_->Pack(); }

  absl::Status Backpropagate(int64_t piece) override {
    RETURN_IF_ERROR(packed_->Forward(*pass_, piece));
    const Team::Range games = packed_->EpisodesIn(piece);
    RETURN_IF_ERROR(LaunchLoss(
        SearchLoss{static_cast<float>(workspace().config.learner.gamma),
                   static_cast<float>(settings_.lambda), static_cast<float>(settings_.value_weight),
                   static_cast<float>(games.end - games.begin) /
                       static_cast<float>(workspace().batch.rows()),
                   packed_->length(), games, packed_->episodes(),
                   BatchField<float>(fields::kLogProb), BatchField<float>(fields::kReward),
                   BatchField<float>(kSearchValue), Legal(fields::kActionMask),
                   BatchField<float>(kActionWeights), pass_->outputs(), pass_->output_gradient(),
                   terms()},
        games));
    return pass_->Backward(piece);
  }

  const SearchSettings settings_;
  std::optional<PackedEpisodes> packed_;
  const NetworkPass* pass_ = nullptr;
};

}  // namespace

AlgorithmDefinition DefineSearch() {
  return {.name = "search",
          .keys = SearchKeys,
          .check = CheckSearch,
          .specify = SpecifySearch,
          .create = KernelAlgorithm::Create<Search>,
          .unused_keys = {"learner.epochs", "learner.rollout", "learner.max_lag"},
          .create_planner = CreateSearchPlanner};
}

}  // namespace rollpack
