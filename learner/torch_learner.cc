#include "learner/torch_learner.h"

#include <cmath>
#include <optional>
#include <utility>

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>

#include "learner/algorithm.h"
#include "learner/frozen_weights.h"
#include "learner/torch_policy.h"
#include "schema/status.h"
#include "service/server_options.h"

namespace rollpack {

void Workspace::Step(int64_t rows, const std::function<Loss(const Cut&)>& loss) const {
  const int64_t pieces = config.learner.accumulate;
  const int64_t terms = totals.size(0) - 1;
  const auto one_piece = [&](int64_t piece) {
    const Loss own = loss([&](const at::Tensor& all) {
      if (pieces == 1 || !all.defined()) return all;
      return all.slice(0, rows * piece / pieces, rows * (piece + 1) / pieces);
    });
    totals.narrow(0, 0, terms).add_(own.terms);
    return own.total;
  };
  totals[terms].add_(weights.Step(pieces, one_piece, learning_rate, config.learner.max_grad_norm));
}

namespace {

constexpr const char* kLosses = "losses";
constexpr const char* kCounts = "counts";  // Steps, fresh ones, used ones, and their lag.

int64_t BytesOf(const Model& model) { return model.size() * static_cast<int64_t>(sizeof(float)); }

class TorchLearner final : public Learner {
 public:
  // `batch` is a copy of the batch in training: graphs need it at a fixed address.
  TorchLearner(Config config, Plan plan, std::unique_ptr<Lane> lane, Weights weights, Block batch,
               Mirror totals, Timeline& timeline)
      : config_(std::move(config)),
        plan_(std::move(plan)),
        timeline_(timeline),
        lane_(std::move(lane)),
        weights_(std::move(weights)),
        totals_(std::move(totals)),
        counts_(AsTensor(totals_.device, kCounts)[0]),
        work_{
            config_, weights_, std::move(batch), {}, {}, {}, AsTensor(totals_.device, kLosses)[0]} {
  }

  // Work that is still queued reads the members.
  ~TorchLearner() override { lane_->Finish().IgnoreError(); }

  absl::Status CaptureGraphs() {
    RETURN_IF_ERROR(lane_->Run([this] { SetUp(); }));
    RETURN_IF_ERROR(lane_->Finish());
    RETURN_IF_ERROR(weights_.Initialize(config_.run.seed));
    ASSIGN_OR_RETURN(prepare_, lane_->Capture([this] { Prepare(); }));
    ASSIGN_OR_RETURN(update_, lane_->Capture([this] { algorithm_->Update(); }));
    RETURN_IF_ERROR(lane_->Run([this] { ClearTotals(); }));
    return weights_.Initialize(config_.run.seed);
  }

  absl::Status CreatePolicies(const EnvSpec& env, Lanes& lanes) {
    const std::shared_ptr<Device>& device = lane_->device();
    ASSIGN_OR_RETURN(exchange_, WeightExchange::Create(device, BytesOf(plan_.models[0])));
    const TorchPolicyOptions options = {
        .model = plan_.models[0],
        .env = env,
        .exploration = plan_.exploration,
        .least_rows = (config_.actors.envs + kGroupsPerActor - 1) / kGroupsPerActor,
        .most_rows = config_.total_envs()};
    ASSIGN_OR_RETURN(policy_,
                     CreateTorchPolicy(options, std::move(lanes.inference), exchange_, timeline_));
    ASSIGN_OR_RETURN(saved_, Block::Create(weights_.state().spec(), 1, device));
    ASSIGN_OR_RETURN(saved_event_, device->CreateEvent());
    if (lanes.evaluation == nullptr) return absl::OkStatus();
    ASSIGN_OR_RETURN(frozen_, FrozenWeights::Create(device, lanes.evaluation->device(),
                                                    BytesOf(policy_model())));
    ASSIGN_OR_RETURN(frozen_policy_,
                     CreateFrozenPolicy(config_, env, policy_model(), std::move(lanes.evaluation),
                                        frozen_, timeline_));
    return absl::OkStatus();
  }

  Policy& policy() override { return *policy_; }
  Policy* frozen_policy() override { return frozen_policy_.get(); }
  const Model& policy_model() const override { return plan_.models[plan_.policy()]; }
  Stream stream() const override { return lane_->stream(); }

  absl::Status Train(const Batch& batch, const Lesson& lesson, ReplayBuffer& buffer) override {
    RETURN_IF_ERROR(timeline_.OnDevice(Activity::kTraining, *lane_->device(), stream(),
                                       [&] { return RunUpdates(batch, lesson); }));
    const at::Tensor priorities = algorithm_->priorities();
    if (!priorities.defined()) return absl::OkStatus();
    const int64_t size = priorities.size(0);
    return buffer.UpdatePrioritiesFrom(
        {lane_->device(), stream()}, {batch.ids().data(), size, DType::kInt64, /*on_device=*/false},
        {priorities.data_ptr(), size, DType::kFloat32});
  }

  absl::StatusOr<Outcome> Collect() override {
    RETURN_IF_ERROR(totals_.Download(stream()));
    RETURN_IF_ERROR(lane_->Finish());
    Outcome outcome = std::exchange(outcome_, {});
    const std::span<const int64_t> counts = totals_.host.values<int64_t>(kCounts);
    std::tie(outcome.steps, outcome.fresh, outcome.used, outcome.total_lag) =
        std::tie(counts[0], counts[1], counts[2], counts[3]);
    const std::span<const float> totals = totals_.host.values<float>(kLosses);
    for (size_t i = 0; i < totals.size() && updates_ > 0; ++i) {
      const std::string name = i < plan_.terms.size() ? plan_.terms[i] : "grad_norm";
      outcome.losses[name] = totals[i] / static_cast<double>(updates_);
      if (std::isfinite(totals[i])) continue;
      outcome.diverged.Update(
          absl::InternalError(absl::StrCat("training diverged: ", name, " is ", totals[i],
                                           "; lower learner.learning_rate or the rewards")));
    }
    updates_ = 0;
    RETURN_IF_ERROR(lane_->Run([this] { ClearTotals(); }));
    return outcome;
  }

  absl::Status Publish(int64_t version) override {
    return exchange_->Publish(work_.network(0).flat().data_ptr(), version, stream());
  }

  absl::Status Freeze(int64_t version) override {
    return frozen_->Freeze(work_.network(plan_.policy()).flat().data_ptr(), version, stream());
  }

  absl::StatusOr<Saved> Snapshot() override {
    RETURN_IF_ERROR(weights_.state().CopyTo(*saved_, stream()));
    RETURN_IF_ERROR(saved_event_->Record(stream()));
    return [this]() -> absl::StatusOr<Arrays> {
      RETURN_IF_ERROR(saved_event_->Wait());
      return weights_.ArraysOf(*saved_);
    };
  }

  absl::Status Load(const Arrays& arrays) override { return weights_.Load(arrays); }

 private:
  void SetUp() {
    const Block& batch = work_.batch;
    for (const Field& field : batch.spec().fields())
      AsTensor(batch, field.name).view(-1).view(at::kByte).zero_();
    versions_ = work_.Field(fields::kPolicyVersion).view({batch.rows(), -1});
    work_.used = versions_.new_zeros(versions_.sizes(), at::kBool);
    for (at::Tensor* real : {&work_.learning_rate, &work_.fraction_done})
      *real = work_.totals.new_zeros({});
    for (at::Tensor* whole : {&version_, &oldest_version_, &max_steps_})
      *whole = counts_.new_zeros({});
    algorithm_ = plan_.create(work_);
  }

  void ClearTotals() const {
    work_.totals.zero_();
    counts_.zero_();
  }

  // Decides which steps are trained on, and counts them.
  void Prepare() const {
    const at::NoGradGuard no_grad;
    at::Tensor real = work_.Field("valid");
    at::Tensor fresh = versions_ >= oldest_version_;
    if (real.defined()) {
      fresh = real & (fresh | real.logical_not()).all(1, /*keepdim=*/true);
      const at::Tensor lengths = fresh.sum(1, /*keepdim=*/true);
      work_.used.copy_(fresh & (lengths.cumsum(0) - lengths < max_steps_));
    } else {
      real = fresh.new_ones(fresh.sizes());
      work_.used.copy_(fresh & (fresh.view(-1).cumsum(0).view_as(fresh) <= max_steps_));
    }
    counts_.add_(at::stack(
        {real.sum(), fresh.sum(), work_.used.sum(), ((version_ - versions_) * real).sum()}));
    algorithm_->Prepare();
  }

  absl::Status RunUpdates(const Batch& batch, const Lesson& lesson) {
    RETURN_IF_ERROR(batch.block().CopyTo(work_.batch, stream()));
    RETURN_IF_ERROR(lane_->Run([this, lesson] {
      work_.learning_rate.fill_(lesson.learning_rate);
      work_.fraction_done.fill_(lesson.fraction_done);
      version_.fill_(lesson.version);
      oldest_version_.fill_(lesson.oldest_version);
      max_steps_.fill_(lesson.max_steps);
    }));
    RETURN_IF_ERROR(prepare_());
    int64_t updates = 0;
    do {
      RETURN_IF_ERROR(lane_->Run(
          [this, version = lesson.version, updates] { algorithm_->Choose(version, updates); }));
      RETURN_IF_ERROR(update_());
      if ((updates + 1) % Lane::kMostQueued == 0) RETURN_IF_ERROR(lane_->Finish());
    } while (++updates < plan_.passes * plan_.updates_per_pass && !lesson.stop());
    updates_ += updates;
    ++outcome_.batches;
    outcome_.saw_every_step = outcome_.saw_every_step && updates >= plan_.updates_per_pass;
    return absl::OkStatus();
  }

  const Config config_;
  const Plan plan_;
  Timeline& timeline_;
  std::unique_ptr<Lane> lane_;
  Weights weights_;
  Mirror totals_;
  at::Tensor counts_;
  Workspace work_;
  at::Tensor versions_;  // [windows, steps]
  at::Tensor version_, oldest_version_, max_steps_;
  std::unique_ptr<Algorithm> algorithm_;
  Lane::Graph prepare_;
  Lane::Graph update_;
  // Since the last Collect.
  Outcome outcome_;
  int64_t updates_ = 0;

  std::shared_ptr<WeightExchange> exchange_;
  std::unique_ptr<Policy> policy_;
  std::shared_ptr<FrozenWeights> frozen_;
  std::unique_ptr<Policy> frozen_policy_;
  std::optional<Block> saved_;
  std::unique_ptr<Event> saved_event_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Learner>> CreateTorchLearner(const Config& config,
                                                            const EnvSpec& env, const Plan& plan,
                                                            const Spec& batch_spec, Lanes lanes,
                                                            Timeline& timeline) {
  const auto advised = [&](const absl::Status& status) {
    if (!absl::IsResourceExhausted(status)) return status;
    return absl::ResourceExhaustedError(
        absl::StrCat("a trial step does not fit in the memory of ", config.learner.device, " (",
                     status.message(), "); lower learner.batch_size from ",
                     config.learner.batch_size, ", raise learner.accumulate from ",
                     config.learner.accumulate, ", or use fewer environments or a smaller model"));
  };
  const std::shared_ptr<Device> device = lanes.training->device();
  ASSIGN_OR_RETURN(Weights weights, Weights::Create(plan.models, *lanes.training));
  ASSIGN_OR_RETURN(Mirror totals, Mirror::Create({{kLosses, {std::ssize(plan.terms) + 1}},
                                                  {kCounts, {4}, DType::kInt64}},
                                                 1, device));
  absl::StatusOr<Block> batch = Block::CreateOnDevice(batch_spec, plan.windows, device);
  RETURN_IF_ERROR(advised(batch.status()));
  auto learner =
      std::make_unique<TorchLearner>(config, plan, std::move(lanes.training), std::move(weights),
                                     *std::move(batch), std::move(totals), timeline);
  RETURN_IF_ERROR(advised(learner->CaptureGraphs()));
  RETURN_IF_ERROR(learner->CreatePolicies(env, lanes));
  // The feed will want three batches in flight, each as stored rows and as fields.
  if (!device->is_host())
    RETURN_IF_ERROR(advised(device->Allocate(6 * plan.windows * batch_spec.row_bytes()).status()));
  return learner;
}

absl::StatusOr<std::unique_ptr<Policy>> CreateFrozenPolicy(const Config& config, const EnvSpec& env,
                                                           const Model& model,
                                                           std::unique_ptr<Lane> lane,
                                                           std::shared_ptr<WeightSource> source,
                                                           Timeline& timeline) {
  constexpr int64_t kBuckets = 3;  // An evaluation's last episodes are few.
  const int64_t least = ((config.actors.envs - 1) >> kBuckets) + 1;
  return CreateTorchPolicy(
      {model, env, {}, least, config.actors.envs, Activity::kEvaluationInference}, std::move(lane),
      std::move(source), timeline);
}

}  // namespace rollpack
