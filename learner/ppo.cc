#include "learner/ppo.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/randperm.h>
#include <ATen/ops/stack.h>

#include "learner/ppo_loss.h"
#include "learner/torch_policy.h"
#include "learner/weights.h"
#include "rollpack/torch.h"
#include "schema/status.h"
#include "service/server_options.h"

namespace rollpack {
namespace {

constexpr size_t kPolicy = 0;
constexpr size_t kValue = 1;
constexpr int64_t kMostQueued = 16;

int64_t UpdatesPerEpoch(const Config& config) {
  return (config.batch_steps() + config.learner.batch_size - 1) / config.learner.batch_size;
}

std::vector<Model> ModelsFor(const Config& config, const EnvSpec& env) {
  const Spec& spec = env.observation;
  const size_t obs = spec.Find(fields::kObs).value_or(0);
  return {
      Model::Mlp("policy", spec[obs], config.model, env.actions, /*output_gain=*/0.01),
      Model::Mlp("value", spec[spec.Find(fields::kValueObs).value_or(obs)], config.model, 1, 1)};
}

// The two graphs, and the memory on the device that they work in. Prepare turns a batch into
// targets; Update takes one gradient step on the steps that `index` names. Where the batch does
// not divide into updates, indices past its end stand for steps of weight 0.
class PpoGraphs {
 public:
  // `batch` and `scratch` are on the device. `scratch` has ScratchFields and starts zeroed.
  PpoGraphs(Config config, std::vector<Model> models, const Weights& weights, const Block& batch,
            const Block& scratch, const Block& totals)
      : config_(std::move(config)),
        weights_(weights),
        obs_(Steps(batch, models[kPolicy].input.name)),
        value_obs_(Steps(batch, models[kValue].input.name)),
        next_value_obs_(Steps(batch, fields::kNextPrefix + models[kValue].input.name)),
        mask_(Steps(batch, fields::kActionMask)),
        action_(Steps(batch, fields::kAction)),
        log_prob_(AsTensor(batch, fields::kLogProb)),
        reward_(AsTensor(batch, fields::kReward)),
        terminated_(AsTensor(batch, fields::kTerminated)),
        truncated_(AsTensor(batch, fields::kTruncated)),
        version_(Steps(batch, fields::kPolicyVersion)),
        learning_rate_(AsTensor(scratch, "learning_rate")[0]),
        oldest_version_(AsTensor(scratch, "oldest_version")[0]),
        max_steps_(AsTensor(scratch, "max_steps")[0]),
        order_(AsTensor(scratch, "order")[0]),
        index_(AsTensor(scratch, "index")[0]),
        table_(AsTensor(scratch, "table")[0]),
        term_totals_(AsTensor(totals, "terms")[0]),
        norm_total_(AsTensor(totals, "grad_norm")[0]),
        generator_(at::globalContext().defaultGenerator(order_.device()).clone()) {}

  static std::vector<Field> ScratchFields(const Config& config) {
    const int64_t padded = UpdatesPerEpoch(config) * config.learner.batch_size;
    return {{"learning_rate"},
            {"oldest_version", {}, DType::kInt64},
            {"max_steps", {}, DType::kInt64},
            {"order", {padded}, DType::kInt64},
            {"index", {config.learner.batch_size}, DType::kInt64},
            {"table", {4, padded}}};
  }

  void Begin(const Algorithm::Lesson& lesson) {
    learning_rate_.fill_(lesson.learning_rate);
    oldest_version_.fill_(lesson.oldest_version);
    max_steps_.fill_(lesson.max_steps);
    term_totals_.zero_();
    norm_total_.zero_();
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;  // Keeps the runs of nearby seeds apart.
    generator_.set_current_seed(config_.run.seed * kOdd + lesson.version);
  }

  void Prepare() const {
    const at::NoGradGuard no_grad;
    const at::Tensor fresh = version_ >= oldest_version_;
    const at::Tensor valid = fresh & (fresh.cumsum(0) <= max_steps_);
    // A weight of 0 would not keep a NaN out of the gradient, so left-out inputs are cleared.
    for (const at::Tensor& input : {obs_, value_obs_, action_, log_prob_.view(-1)}) {
      input.view({valid.size(0), -1}).view(at::kByte).mul_(valid.unsqueeze(1));
    }
    const auto shaped = [&](const at::Tensor& steps) { return steps.view_as(reward_); };
    const at::Tensor log_prob = LogProbs(obs_, mask_).gather(1, action_.unsqueeze(1));
    const Targets targets = VTrace({.value = shaped(Value(value_obs_)),
                                    .next_value = shaped(Value(next_value_obs_)),
                                    .reward = reward_,
                                    .terminated = terminated_,
                                    .truncated = truncated_,
                                    .log_ratio = shaped(log_prob) - log_prob_,
                                    .valid = shaped(valid)},
                                   config_.learner.gamma, config_.ppo.lambda);
    const at::Tensor weight = shaped(valid).to(at::kFloat);
    table_.narrow(1, 0, valid.size(0))
        .copy_(at::stack({log_prob_, Standardize(targets.advantage, weight), targets.value, weight})
                   .flatten(1));
  }

  void Shuffle() { at::randperm_out(order_, order_.size(0), generator_); }

  void Choose(int64_t update) const {
    index_.copy_(order_.narrow(0, update * index_.size(0), index_.size(0)));
  }

  void Update() const {
    const at::Tensor rows = index_.remainder(action_.size(0));
    const auto pick = [&](const at::Tensor& all) {
      return all.defined() ? all.index_select(0, rows) : all;
    };
    const at::Tensor table = table_.index_select(1, index_);
    const PpoLoss loss =
        ComputePpoLoss(LogProbs(pick(obs_), pick(mask_)), Value(pick(value_obs_)),
                       {pick(action_), table[0], table[1], table[2], table[3]}, config_.ppo);
    norm_total_.add_(weights_.Step(loss.total, learning_rate_, config_.learner.max_grad_norm));
    term_totals_.add_(loss.terms);
  }

 private:
  // A field as [steps, ...].
  static at::Tensor Steps(const Block& batch, const std::string& name) {
    const at::Tensor field = AsTensor(batch, name);
    return field.defined() ? field.flatten(0, 1) : field;
  }

  at::Tensor LogProbs(const at::Tensor& obs, const at::Tensor& mask) const {
    return MaskedLogSoftmax(weights_.network(kPolicy).Forward(obs), mask);
  }
  at::Tensor Value(const at::Tensor& obs) const {
    return weights_.network(kValue).Forward(obs).squeeze(1);
  }

  Config config_;
  const Weights& weights_;
  at::Tensor obs_, value_obs_, next_value_obs_, mask_, action_;
  at::Tensor log_prob_, reward_, terminated_, truncated_, version_;
  at::Tensor learning_rate_, oldest_version_, max_steps_, order_, index_;
  at::Tensor table_;  // Rows: behaviour log-probability, advantage, value target, weight.
  at::Tensor term_totals_, norm_total_;
  at::Generator generator_;
};

class Ppo final : public Algorithm {
 public:
  // `batch` is a copy of the batch in training: graphs need it at a fixed address.
  Ppo(Setup& setup, std::vector<Model> models, Weights weights, Block batch, const Block& scratch,
      Mirror totals)
      : config_(setup.config),
        lane_(std::move(setup.training)),
        models_(std::move(models)),
        weights_(std::move(weights)),
        batch_(std::move(batch)),
        totals_(std::move(totals)),
        graphs_(config_, models_, weights_, batch_, scratch, totals_.device) {}

  // Work that is still queued reads the members.
  ~Ppo() override { lane_->Finish().IgnoreError(); }

  absl::Status Start(const EnvSpec& env, std::unique_ptr<Lane> inference) {
    ASSIGN_OR_RETURN(prepare_, lane_->Capture([this] { graphs_.Prepare(); }));
    ASSIGN_OR_RETURN(update_, lane_->Capture([this] { graphs_.Update(); }));
    RETURN_IF_ERROR(weights_.Initialize(config_.run.seed));
    const auto bytes = static_cast<int64_t>(models_[kPolicy].size() * sizeof(float));
    ASSIGN_OR_RETURN(exchange_, WeightExchange::Create(lane_->device(), bytes));
    const TorchPolicyOptions options = {
        .model = models_[kPolicy],
        .env = env,
        .group_rows = (config_.actors.envs + kGroupsPerActor - 1) / kGroupsPerActor,
        .total_rows = config_.actors.count * config_.actors.envs};
    ASSIGN_OR_RETURN(policy_, CreateTorchPolicy(options, std::move(inference), exchange_));
    return absl::OkStatus();
  }

  Policy& policy() override { return *policy_; }
  const Model& policy_model() const override { return models_[kPolicy]; }
  Stream stream() const override { return lane_->stream(); }

  absl::StatusOr<Outcome> Train(const Batch& batch, const Lesson& lesson) override {
    RETURN_IF_ERROR(batch.block().CopyTo(batch_, stream()));
    RETURN_IF_ERROR(lane_->Run([this, lesson] { graphs_.Begin(lesson); }));
    RETURN_IF_ERROR(prepare_());
    const int64_t per_epoch = UpdatesPerEpoch(config_);
    int64_t updates = 0;
    do {
      RETURN_IF_ERROR(lane_->Run([this, update = updates % per_epoch] {
        if (update == 0) graphs_.Shuffle();
        graphs_.Choose(update);
      }));
      RETURN_IF_ERROR(update_());
      // A stop cannot take back the updates that are queued on a GPU, so only a few ever are.
      if (updates % kMostQueued == kMostQueued - 1) RETURN_IF_ERROR(lane_->Finish());
    } while (++updates < config_.learner.epochs * per_epoch && !lesson.stop());
    RETURN_IF_ERROR(totals_.Download(stream()));
    RETURN_IF_ERROR(lane_->Finish());
    ASSIGN_OR_RETURN(Losses losses, MeanLosses(updates));
    return Outcome{std::move(losses), updates >= per_epoch};
  }

  absl::Status Publish(int64_t version) override {
    return exchange_->Publish(weights_.data(), version, stream());
  }

  absl::StatusOr<Arrays> Save() override { return weights_.Save(); }
  absl::Status Load(const Arrays& arrays) override { return weights_.Load(arrays); }

 private:
  absl::StatusOr<Losses> MeanLosses(int64_t updates) const {
    Losses losses = {{"grad_norm", totals_.host.values<float>("grad_norm")[0]}};
    for (size_t i = 0; i < kPpoTerms.size(); ++i) {
      losses[kPpoTerms[i]] = totals_.host.values<float>("terms")[i];
    }
    for (auto& [name, value] : losses) {
      if (!std::isfinite(value)) {
        return absl::InternalError(absl::StrCat("training diverged: ", name, " is ", value,
                                                "; lower learner.learning_rate or the rewards"));
      }
      value /= static_cast<double>(updates);
    }
    return losses;
  }

  Config config_;
  std::unique_ptr<Lane> lane_;
  std::vector<Model> models_;
  Weights weights_;
  Block batch_;
  Mirror totals_;
  PpoGraphs graphs_;
  Lane::Graph prepare_;
  Lane::Graph update_;
  std::shared_ptr<WeightExchange> exchange_;
  std::unique_ptr<Policy> policy_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Algorithm>> CreatePpo(Algorithm::Setup setup) {
  const Config& config = setup.config;
  Lane& lane = *setup.training;
  std::vector<Model> models = ModelsFor(config, setup.env);
  ASSIGN_OR_RETURN(Weights weights, Weights::Create(models, lane));
  ASSIGN_OR_RETURN(const Mirror batch, Mirror::Create(setup.batch_spec.fields(),
                                                      config.batch_windows(), lane.device()));
  ASSIGN_OR_RETURN(const Mirror scratch,
                   Mirror::Create(PpoGraphs::ScratchFields(config), 1, lane.device()));
  ASSIGN_OR_RETURN(Mirror totals, Mirror::Create({{"terms", {kPpoTerms.size()}}, {"grad_norm"}}, 1,
                                                 lane.device()));
  // Capturing runs the graphs, whose indices must be in range.
  RETURN_IF_ERROR(batch.Upload(lane.stream()));
  RETURN_IF_ERROR(scratch.Upload(lane.stream()));
  RETURN_IF_ERROR(lane.Finish());
  auto ppo = std::make_unique<Ppo>(setup, std::move(models), std::move(weights), batch.device,
                                   scratch.device, std::move(totals));
  RETURN_IF_ERROR(ppo->Start(setup.env, std::move(setup.inference)));
  return ppo;
}

}  // namespace rollpack
