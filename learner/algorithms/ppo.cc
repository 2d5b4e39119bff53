// PPO with V-trace targets, for any kind of action, alone or in self-play. ppo_spec.cc has its keys
// and its networks.

#include "learner/algorithms/ppo.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "learner/config/seeds.h"
#include "learner/losses/minibatches.h"
#include "learner/losses/returns.h"
#include "learner/training/kernel_algorithm.h"
#include "learner/training/shared_moments.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Positions in AlgorithmSpec::models.
enum PpoModel : uint8_t { kPpoPolicy, kPpoCritic, kPpoRewardScale };

// A batch is shuffled for each pass, and cut into minibatches. Where it does not divide evenly, the
// minibatches are padded with rows that do not count. With memory, whole rollouts are shuffled.
class Ppo final : public KernelAlgorithm {
 public:
  explicit Ppo(const Workspace& workspace)
      : KernelAlgorithm(workspace),
        config_(workspace.config),
        settings_(config_.settings<PpoSettings>()),
        value_input_(CriticInput(workspace.env).name),
        sequence_length_(config_.model.has_memory() ? config_.learner.rollout : 1) {}

  absl::Status BeginUpdate(int64_t version, int64_t update) override {
    const int64_t updates = workspace().spec.updates_per_pass;
    const Shuffle order(SeedFor(SeedFor(config_.run.seed, version), update / updates),
                        updates * minibatch_size() / sequence_length_);
    TakeMinibatch take = {order,
                          update % updates * minibatch_size(),
                          minibatch_size(),
                          used(),
                          steps(),
                          ArrayOf<int32_t>(*minibatch_, kSteps),
                          {CopyOf(fields::kObs, *minibatch_)},
                          sequence_length_,
                          ArrayOf<int32_t>(*minibatch_, kSources)};
    if (value_input_ != fields::kObs) take.inputs[1] = CopyOf(value_input_, *minibatch_);
    RETURN_IF_ERROR(
        launcher().Launch(take, Launcher::TeamsFor(std::ssize(minibatch_->packed()) / 64)));
    return LoadStatesOf(on_minibatch_, take.sources);
  }

 private:
  static constexpr int64_t kMaxStepsInOnePiece = int64_t{1} << 18;

  // The fields of `minibatch_` and `targets_`, apart from the observations.
  static constexpr const char* kSteps = "steps";
  static constexpr const char* kSources = "sources";
  static constexpr const char* kRatio = "ratio";
  static constexpr const char* kAdvantage = "advantage";
  static constexpr const char* kValueTarget = "value_target";
  static constexpr const char* kBootstrapSteps = "bootstrap_steps";
  static constexpr const char* kBootstrapPosition = "bootstrap_position";

  // The networks, bound to the rows of one block.
  struct Networks {
    std::optional<NetworkPass> encoder;  // Only if the policy and the critic share it.
    std::optional<NetworkPass> policy;
    std::optional<NetworkPass> critic;

    // The pass that reads the observation on the policy's behalf, and so has any memory.
    const NetworkPass& first() const { return encoder ? *encoder : *policy; }
  };

  absl::Status SetUp() override {
    const std::vector<Model>& models = workspace().spec.models;
    if (models[kPpoCritic].input.name != value_input_) {
      // The value loss is often much the larger, and would take over a memory that both use.
      critic_trains_encoder_ = models[kPpoCritic].layers.size() == 1;
      ASSIGN_OR_RETURN(encoder_, AddModule(kPpoPolicy, Model::Part::kEncoder));
    }
    ASSIGN_OR_RETURN(policy_, AddModule(kPpoPolicy, encoder_ != nullptr ? Model::Part::kHead
                                                                        : Model::Part::kWhole));
    ASSIGN_OR_RETURN(critic_, AddModule(kPpoCritic));

    const Field& value_input = CriticInput(workspace().env);
    std::vector<Field> inputs = {{kSteps, {}, DType::kInt32}, PolicyInput(workspace().env)};
    if (value_input_ != fields::kObs) inputs.push_back(value_input);
    if (has_memory()) inputs.push_back({kSources, {}, DType::kInt32});
    ASSIGN_OR_RETURN(minibatch_, launcher().Zeros(inputs, minibatch_size()));
    ASSIGN_OR_RETURN(next_inputs_, launcher().Zeros({value_input}, steps()));
    ASSIGN_OR_RETURN(targets_, launcher().Zeros({{kRatio},
                                                 {kAdvantage},
                                                 {kValueTarget},
                                                 {kBootstrapSteps, {}, DType::kInt32},
                                                 {kBootstrapPosition, {}, DType::kInt32}},
                                                steps()));
    ASSIGN_OR_RETURN(bootstrap_count_, launcher().Zeros({{"count", {}, DType::kInt32}}, 1));
    RETURN_IF_ERROR(CreateMoments());

    // The activations of a whole batch might not fit in memory, above all an image network's.
    const int64_t pieces = config_.learner.accumulate;
    const bool fits = config_.model.type == "mlp" && pieces == 1 && steps() <= kMaxStepsInOnePiece;
    batch_pieces_ = fits ? 1 : pieces * workspace().spec.updates_per_pass;
    if (has_memory()) batch_pieces_ = std::min(batch_pieces_, workspace().batch.rows());
    ASSIGN_OR_RETURN(on_minibatch_, Bind(*minibatch_, fields::kObs, pieces, /*trains=*/true));
    ASSIGN_OR_RETURN(on_batch_,
                     Bind(workspace().batch, fields::kObs, batch_pieces_, /*trains=*/false));
    ASSIGN_OR_RETURN(
        on_next_, Bind(*next_inputs_, /*policy_input=*/nullptr, batch_pieces_, /*trains=*/false));
    if (!workspace().env.is_continuous()) return absl::OkStatus();
    ASSIGN_OR_RETURN(action_values_, UploadActionValues());
    return absl::OkStatus();
  }

  // Every pass is cut at the same rows, so that an encoder and its heads have the same pieces.
  // Without `policy_input`, only the critic is bound, and each row is a sequence of its own.
  absl::StatusOr<Networks> Bind(const Block& rows, const char* policy_input, int64_t pieces,
                                bool trains) {
    using enum Module::Keep;
    const int64_t length = policy_input != nullptr ? sequence_length_ : 1;
    Networks bound;
    const auto bind = [&](Module& module, const std::string& field) {
      const Field& input = module.input();
      const Block sequences = RowsOf(bound.encoder ? bound.encoder->output_block() : rows,
                                     bound.encoder ? encoder_->output().name : field,
                                     {input.name, {length * input.elements()}, input.dtype}, 0,
                                     (trains ? minibatch_size() : steps()) / length);
      const bool passes_back = bound.encoder && (&module == policy_ || critic_trains_encoder_);
      return NewPass(module, sequences, input.name, pieces,
                     !trains       ? kNothing
                     : passes_back ? kForInputAndWeights
                                   : kForWeights);
    };
    if (encoder_ != nullptr) {
      ASSIGN_OR_RETURN(bound.encoder, bind(*encoder_, value_input_));
    }
    if (policy_input != nullptr) {
      ASSIGN_OR_RETURN(bound.policy, bind(*policy_, policy_input));
    }
    ASSIGN_OR_RETURN(bound.critic, bind(*critic_, value_input_));
    return bound;
  }

  absl::Status LoadStatesOf(const Networks& networks, const int32_t* sources) const {
    if (!has_memory()) return absl::OkStatus();
    const NetworkPass& pass = networks.first();
    const int64_t sequences = pass.input_block().rows() / sequence_length_;
    return launcher().Launch(
        LoadStates{sequences, sequence_length_, state_size_, sources, BatchField<float>(kState),
                   BatchField<bool>(fields::kTerminated), BatchField<bool>(fields::kTruncated),
                   pass.state(), pass.is_first()},
        Launcher::TeamsFor(sequences * state_size_));
  }

  absl::Status ComputeTargets() override {
    const Rollouts rollouts = {workspace().batch.rows(),
                               config_.learner.rollout,
                               used(),
                               BatchField<float>(fields::kReward),
                               BatchField<bool>(fields::kTerminated),
                               BatchField<bool>(fields::kTruncated),
                               BatchField<uint8_t>(fields::kPlayer),
                               BatchField<uint8_t>("next_player")};
    if (settings_.normalize_obs) {
      RETURN_IF_ERROR(UpdateNormalizer(kPpoPolicy, on_batch_.first().input_block()));
      RETURN_IF_ERROR(UpdateNormalizer(kPpoCritic, on_batch_.critic->input_block()));
    }
    RETURN_IF_ERROR(ToNetworkUnits(action_values_));
    if (settings_.normalize_rewards) RETURN_IF_ERROR(NormalizeRewards(rollouts));

    RETURN_IF_ERROR(ComputeBootstrapValues(rollouts));
    RETURN_IF_ERROR(ComputeValuesAndRatios());
    RETURN_IF_ERROR(launcher().Launch(
        VTrace{rollouts, static_cast<float>(config_.learner.gamma),
               static_cast<float>(settings_.lambda), on_batch_.critic->outputs(), Target(kRatio),
               on_next_.critic->outputs(), ArrayOf<int32_t>(*targets_, kBootstrapPosition),
               Target(kValueTarget), Target(kAdvantage)},
        Launcher::TeamsFor(rollouts.count)));
    const Model& policy = workspace().spec.models[kPpoPolicy];
    const float* const log_std =
        policy.layers.back().type == Layer::Type::kGaussian
            ? FloatsOf(workspace().weights[kPpoPolicy]) + policy.OffsetOf(policy.layers.size() - 1)
            : nullptr;
    RETURN_IF_ERROR(launcher().Launch(DescribePpoBatch{steps(), used(), on_batch_.critic->outputs(),
                                                       Target(kValueTarget), action_values_,
                                                       log_std, batch_terms()}));
    return moments_.back().StandardizeValues(Target(kAdvantage), used_block());
  }

  absl::Status UpdateNormalizer(PpoModel model, const Block& input) const {
    return moments_[model].UpdateNormalizer(workspace().spec.models[model],
                                            workspace().weights[model], input, used_block());
  }

  absl::Status CreateMoments() {
    const auto add = [&](int64_t width) {
      ASSIGN_OR_RETURN(SharedMoments moments,
                       SharedMoments::Create(width, launcher(), workspace().ranks));
      moments_.push_back(std::move(moments));
      return absl::OkStatus();
    };
    for (const Model& model : workspace().spec.models) RETURN_IF_ERROR(add(model.input.elements()));
    return add(1);
  }

  absl::Status ComputeValuesAndRatios() {
    // New statistics change the policy, even if its weights are those that acted.
    const int32_t* const policy_rows = settings_.normalize_obs ? nullptr : stale_rows();
    const NetworkPass& policy = *on_batch_.policy;
    const NetworkPass& critic = *on_batch_.critic;
    RETURN_IF_ERROR(LoadStatesOf(on_batch_, nullptr));
    for (int64_t piece = 0; piece < batch_pieces_; ++piece) {
      if (on_batch_.encoder) RETURN_IF_ERROR(on_batch_.encoder->Forward(piece));
      const PpoRatios ratios = {policy.RowsIn(piece),
                                policy_rows,
                                used(),
                                Actions(),
                                BatchField<float>(fields::kLogProb),
                                policy.outputs(),
                                policy.output_gradient(),
                                Target(kRatio)};
      const auto compute_ratios = [&] {
        RETURN_IF_ERROR(policy.Forward(piece, policy_rows));
        return launcher().Launch(ratios, Launcher::TeamsFor(ratios.steps.end - ratios.steps.begin));
      };
      RETURN_IF_ERROR(
          RunBoth(policy, compute_ratios, critic, [&] { return critic.Forward(piece); }));
    }
    return absl::OkStatus();
  }

  // Runs the critic on the few next observations that are not also observations of the batch.
  absl::Status ComputeBootstrapValues(const Rollouts& rollouts) {
    auto* const list = ArrayOf<int32_t>(*targets_, kBootstrapSteps);
    auto* const count = ArrayOf<int32_t>(*bootstrap_count_, "count");
    RETURN_IF_ERROR(launcher().Launch(ListBootstrapSteps{
        rollouts, list, count, ArrayOf<int32_t>(*targets_, kBootstrapPosition)}));
    RowCopy copy = CopyOf(value_input_, *next_inputs_);
    copy.from = BatchField<std::byte>(fields::kNextPrefix + value_input_);
    RETURN_IF_ERROR(launcher().Launch(GatherRows{copy, list, steps(), {count}},
                                      Launcher::TeamsFor(rollouts.count * copy.row_bytes / 64)));
    if (on_next_.encoder && has_memory()) {
      const RowCopy states = {BatchField<std::byte>(kNextState),
                              reinterpret_cast<std::byte*>(on_next_.encoder->state()),
                              state_size_ * static_cast<int64_t>(sizeof(float))};
      RETURN_IF_ERROR(launcher().Launch(GatherRows{states, list, steps(), {count}},
                                        Launcher::TeamsFor(rollouts.count * state_size_ / 16)));
    }
    for (int64_t piece = 0; piece < batch_pieces_; ++piece) {
      if (on_next_.encoder) RETURN_IF_ERROR(on_next_.encoder->Forward(piece, count));
      RETURN_IF_ERROR(on_next_.critic->Forward(piece, count));
    }
    return absl::OkStatus();
  }

  // Divides the rewards by the running deviation of their discounted sum.
  absl::Status NormalizeRewards(const Rollouts& rollouts) {
    const Model& model = workspace().spec.models[kPpoRewardScale];
    const Block& statistics = workspace().weights[kPpoRewardScale];
    float* const returns = Target(kValueTarget);  // Free until VTrace.
    RETURN_IF_ERROR(launcher().Launch(
        RunningReturn{rollouts, static_cast<float>(config_.learner.gamma), returns},
        Launcher::TeamsFor(rollouts.count)));
    RETURN_IF_ERROR(UpdateNormalizer(kPpoRewardScale,
                                     RowsOf(*targets_, kValueTarget, model.input, 0, steps())));
    return launcher().Launch(ScaleRewards{BatchField<float>(fields::kReward), steps(),
                                          FloatsOf(statistics) + model.parameters()[0].offset,
                                          FloatsOf(statistics) + model.parameters()[1].offset},
                             Launcher::TeamsFor(steps()));
  }

  absl::Status Backpropagate(int64_t piece) override {
    const std::optional<NetworkPass>& encoder = on_minibatch_.encoder;
    const NetworkPass& policy = *on_minibatch_.policy;
    const NetworkPass& critic = *on_minibatch_.critic;
    const PpoMinibatch minibatch = {minibatch_size(), ArrayOf<int32_t>(*minibatch_, kSteps),
                                    policy.RowsIn(piece), terms()};
    const PpoPolicyLoss policy_loss = {minibatch,
                                       static_cast<float>(settings_.clip),
                                       static_cast<float>(settings_.entropy_weight),
                                       Actions(),
                                       BatchField<float>(fields::kLogProb),
                                       Target(kAdvantage),
                                       policy.outputs(),
                                       policy.output_gradient(),
                                       static_cast<float>(settings_.final_entropy),
                                       limits()};
    const PpoValueLoss value_loss = {minibatch, static_cast<float>(settings_.value_weight),
                                     Target(kValueTarget), critic.outputs(),
                                     critic.output_gradient()};
    const auto train = [&](const NetworkPass& network, const auto& loss) {
      RETURN_IF_ERROR(network.Forward(piece));
      RETURN_IF_ERROR(LaunchLoss(loss, minibatch.rows));
      return network.Backward(piece);
    };
    if (encoder) RETURN_IF_ERROR(encoder->Forward(piece));
    RETURN_IF_ERROR(RunBoth(
        policy, [&] { return train(policy, policy_loss); }, critic,
        [&] { return train(critic, value_loss); }));
    if (!encoder) return absl::OkStatus();
    return critic_trains_encoder_ ? encoder->BackwardFrom(piece, {&policy, &critic})
                                  : encoder->BackwardFrom(piece, {&policy});
  }

  bool has_memory() const { return state_size_ > 0; }
  int64_t minibatch_size() const { return RoundUp(config_.learner.batch_size, sequence_length_); }
  float* Target(const char* field) const { return ArrayOf<float>(*targets_, field); }

  RowCopy CopyOf(const std::string& field, const Block& to) const {
    return {BatchField<std::byte>(field), ArrayOf<std::byte>(to, field),
            to.spec()[*to.spec().Find(field)].bytes()};
  }

  TakenActions Actions() const {
    if (workspace().env.is_continuous())
      return {nullptr, Legal(fields::kActionMask), BatchField<float>(fields::kAction),
              action_values_};
    return {BatchField<int64_t>(fields::kAction), Legal(fields::kActionMask), nullptr};
  }

  const Config& config_;
  const PpoSettings settings_;
  const std::string value_input_;  // The name of the field that the critic reads.
  const int64_t sequence_length_;
  const int64_t state_size_ = workspace().spec.models[kPpoPolicy].state_size();
  bool critic_trains_encoder_ = false;
  Module* encoder_ = nullptr;  // Null unless the policy and the critic share it.
  Module* policy_ = nullptr;
  Module* critic_ = nullptr;
  std::optional<Block> minibatch_;
  std::optional<Block> next_inputs_;  // The next observations that ComputeBootstrapValues lists.
  std::optional<Block> bootstrap_count_;
  std::optional<Block> targets_;        // A row for each step of the batch.
  std::vector<SharedMoments> moments_;  // For each model's input, and then for the advantages.
  ActionValues action_values_;
  int64_t batch_pieces_ = 1;
  Networks on_minibatch_;
  Networks on_batch_;
  Networks on_next_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Algorithm>> CreatePpo(const Workspace& workspace) {
  return KernelAlgorithm::Create<Ppo>(workspace);
}

}  // namespace rollpack
