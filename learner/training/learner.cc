#include "learner/training/learner.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "learner/config/seeds.h"
#include "learner/inference/module_policy.h"
#include "learner/losses/terms.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/server_options.h"

namespace rollpack {
namespace {

constexpr const char* kGradNorm = "grad_norm";

int64_t BytesOf(const Model& model) { return model.size() * static_cast<int64_t>(sizeof(float)); }

absl::Status WithMemoryAdvice(const Config& config, const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return status;
  return absl::ResourceExhaustedError(
      absl::StrCat("a trial step does not fit in the memory of ", config.learner.device, " (",
                   status.message(), "); lower learner.batch_size from ", config.learner.batch_size,
                   ", raise learner.accumulate from ", config.learner.accumulate,
                   ", or use fewer environments or a smaller model"));
}

}  // namespace

absl::Status Learner::Train(const Batch& batch, const TrainOptions& options, ReplayBuffer& buffer) {
  const auto train = [&] {
    // The graphs need the batch at a fixed address.
    RETURN_IF_ERROR(batch.block().CopyTo(workspace_.batch, stream()));
    ASSIGN_OR_RETURN(const int64_t updates, QueueUpdates(options, update_graph_));
    stats_.updates += updates;
    ++stats_.batches;
    stats_.saw_every_step = stats_.saw_every_step && updates >= spec_.updates_per_pass;
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(timeline_.OnDevice(Activity::kTraining, *compute_->device(), stream(), train));
  const std::optional<Block> priorities = algorithm_->priorities();
  if (!priorities) return absl::OkStatus();
  return buffer.UpdatePrioritiesFrom(
      {compute_->device(), stream()},
      {batch.ids().data(), priorities->rows(), DType::kInt64, /*on_device=*/false},
      {priorities->data(0), priorities->rows(), DType::kFloat32});
}

// The previous batch is prepared again, with none of its steps in use, since preparing may take
// part in collectives. What that adds to the totals is undone.
absl::Status Learner::SitOut(TrainOptions options) {
  options.max_steps = 0;
  options.oldest_version = std::numeric_limits<int64_t>::max();
  RETURN_IF_ERROR(totals_.device.CopyTo(*totals_before_sitting_out_, stream()));
  RETURN_IF_ERROR(QueueUpdates(options, idle_update_).status());
  return totals_before_sitting_out_->CopyTo(totals_.device, stream());
}

absl::StatusOr<int64_t> Learner::QueueUpdates(const TrainOptions& options,
                                              const ComputeStream::Graph& update) {
  const auto begin_batch = [this, options] {
    if (gradient_mean_) RETURN_IF_ERROR(gradient_mean_->SetContributors(options.contributors));
    RETURN_IF_ERROR(optimizer_->SetLearningRate(options.learning_rate));
    return algorithm_->BeginBatch(options);
  };
  RETURN_IF_ERROR(compute_->Run(begin_batch));
  RETURN_IF_ERROR(prepare_graph_());
  int64_t updates = 0;
  do {
    RETURN_IF_ERROR(compute_->Run([this, version = options.version, updates] {
      return algorithm_->BeginUpdate(version, updates);
    }));
    RETURN_IF_ERROR(update());
    if ((updates + 1) % ComputeStream::kMaxQueued == 0) RETURN_IF_ERROR(compute_->Finish());
    if (++updates % spec_.updates_per_pass != 0) continue;
    ASSIGN_OR_RETURN(const bool has_moved_enough, ExceedsPassLimit(options.contributors));
    if (has_moved_enough) break;
  } while (updates < spec_.passes * spec_.updates_per_pass && !options.stop());
  return updates;
}

absl::StatusOr<bool> Learner::ExceedsPassLimit(int64_t contributors) {
  if (!spec_.pass_limit) return false;
  RETURN_IF_ERROR(totals_.Download(stream()));
  RETURN_IF_ERROR(compute_->Finish());
  const float earlier = std::exchange(limited_total_, TotalOf(spec_.pass_limit->term));
  ASSIGN_OR_RETURN(const std::vector<float> of_ranks,
                   workspace_.ranks.ExchangeValues(limited_total_ - earlier));
  return std::accumulate(of_ranks.begin(), of_ranks.end(), 0.0) >
         spec_.pass_limit->limit * static_cast<double>(spec_.updates_per_pass * contributors);
}

float Learner::TotalOf(size_t term) const {
  const std::span<const float> terms = totals_.host.values<float>(Workspace::kTerms);
  float total = 0;
  for (size_t at = term; at < terms.size(); at += spec_.terms.size()) total += terms[at];
  return total;
}

absl::Status Learner::ApplyGradient() {
  RETURN_IF_ERROR(optimizer_->Step());
  return algorithm_->FinishUpdate();
}

absl::StatusOr<TrainStats> Learner::Collect() {
  RETURN_IF_ERROR(totals_.Download(stream()));
  RETURN_IF_ERROR(compute_->Finish());
  TrainStats stats = std::exchange(stats_, {});
  const std::span<const int64_t> counts = totals_.host.values<int64_t>(Workspace::kStepCounts);
  std::tie(stats.steps, stats.fresh, stats.used, stats.total_lag) =
      std::tie(counts[0], counts[1], counts[2], counts[3]);
  const auto report = [&](const std::string& name, float total) {
    stats.losses[name] = total / static_cast<double>(stats.updates);
    if (std::isfinite(total)) return;
    stats.diverged.Update(
        absl::InternalError(absl::StrCat("training diverged: ", name, " is ", total,
                                         "; lower learner.learning_rate or the rewards")));
  };
  if (stats.updates > 0) {
    for (size_t term = 0; term < spec_.terms.size(); ++term)
      report(spec_.terms[term], TotalOf(term));
    report(kGradNorm, totals_.host.values<float>(kGradNorm)[0]);
    const std::span<const float> of_batches = totals_.host.values<float>(Workspace::kBatchTerms);
    for (size_t term = 0; term < spec_.batch_terms.size(); ++term)
      stats.losses[spec_.batch_terms[term]] = of_batches[term] / static_cast<double>(stats.batches);
  }
  limited_total_ = 0;
  RETURN_IF_ERROR(ClearTotals());
  return stats;
}

absl::Status Learner::Publish(int64_t version) {
  return exchange_->Publish(state_.WeightsOf(0).data(0), version, stream());
}

absl::Status Learner::Freeze(int64_t version) {
  return frozen_->Freeze(state_.WeightsOf(spec_.policy()).data(0), version, stream());
}

absl::StatusOr<Arrays> Learner::FrozenArrays() {
  ASSIGN_OR_RETURN(const std::vector<float> weights, frozen_->Read());
  Arrays arrays;
  for (const Parameter& parameter : policy_model().parameters()) {
    const auto first = weights.begin() + parameter.offset;
    arrays[parameter.name] = {parameter.shape, {first, first + parameter.size}};
  }
  return arrays;
}

absl::StatusOr<Learner::Saved> Learner::Snapshot() {
  RETURN_IF_ERROR(state_.saved_block().CopyTo(*snapshot_, stream()));
  RETURN_IF_ERROR(snapshot_copied_->Record(stream()));
  return [this]() -> absl::StatusOr<Arrays> {
    RETURN_IF_ERROR(snapshot_copied_->Wait());
    return state_.ArraysOf(*snapshot_);
  };
}

absl::StatusOr<std::unique_ptr<Learner>> Learner::Create(const Config& config, const EnvSpec& env,
                                                         const AlgorithmSpec& spec,
                                                         const Spec& batch_spec,
                                                         ComputeStreams streams, Timeline& timeline,
                                                         Backend& backend, RankGroup& ranks) {
  const std::shared_ptr<Device> device = streams.training->device();
  ASSIGN_OR_RETURN(TrainingState state, TrainingState::Create(spec.models, *streams.training));
  ASSIGN_OR_RETURN(
      MirroredBlock totals,
      MirroredBlock::Create({{Workspace::kTerms, {kTermRows, std::ssize(spec.terms)}},
                             {Workspace::kBatchTerms, {std::ssize(spec.batch_terms) + 1}},
                             {kGradNorm},
                             {Workspace::kStepCounts, {4}, DType::kInt64}},
                            1, device));
  absl::StatusOr<Block> batch = Block::CreateOnDevice(batch_spec, spec.windows, device);
  RETURN_IF_ERROR(WithMemoryAdvice(config, batch.status()));
  std::unique_ptr<Learner> learner(new Learner(config, env, spec, std::move(streams.training),
                                               std::move(state), *std::move(batch),
                                               std::move(totals), timeline, backend, ranks));
  RETURN_IF_ERROR(WithMemoryAdvice(config, learner->CaptureGraphs()));
  RETURN_IF_ERROR(learner->CreatePolicies(streams));
  if (!device->is_host()) {
    // The feed will want three batches in flight, each both as stored rows and as fields.
    const int64_t feed_bytes = 6 * spec.windows * batch_spec.row_bytes();
    RETURN_IF_ERROR(WithMemoryAdvice(config, device->Allocate(feed_bytes).status()));
  }
  return learner;
}

Learner::Learner(Config config, EnvSpec env, AlgorithmSpec spec,
                 std::unique_ptr<ComputeStream> compute, TrainingState state, Block batch,
                 MirroredBlock totals, Timeline& timeline, Backend& backend, RankGroup& ranks)
    : config_(std::move(config)),
      env_(std::move(env)),
      spec_(std::move(spec)),
      timeline_(timeline),
      compute_(std::move(compute)),
      state_(std::move(state)),
      totals_(std::move(totals)),
      workspace_{config_,          env_,           spec_, {}, {}, backend, stream(),
                 std::move(batch), totals_.device, ranks} {
  for (size_t model = 0; model < spec_.models.size(); ++model) {
    workspace_.weights.push_back(state_.WeightsOf(model));
    workspace_.gradients.push_back(state_.GradientOf(model));
  }
}

Learner::~Learner() { compute_->Finish().IgnoreError(); }

absl::Status Learner::CaptureGraphs() {
  ASSIGN_OR_RETURN(zero_totals_,
                   MirroredBlock::Create(totals_.host.spec().fields(), 1, compute_->device()));
  RETURN_IF_ERROR(zero_totals_->Upload(stream()));
  RETURN_IF_ERROR(compute_->Run([&] {
    ASSIGN_OR_RETURN(algorithm_, FindAlgorithm(config_.learner.algorithm).create(workspace_));
    ASSIGN_OR_RETURN(
        optimizer_, Optimizer::Create(state_.ForOptimizer(
                        config_.learner.max_grad_norm, ValuesOf(totals_.device, kGradNorm, 0, 1))));
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(state_.Clear());
  // The update comes first, as it needs the most memory, and so is the first to fail.
  if (workspace_.ranks.size() > 1) {
    RETURN_IF_ERROR(CaptureGraphsAroundCollectives());
  } else {
    const auto update = [this] {
      RETURN_IF_ERROR(algorithm_->ComputeGradient());
      return ApplyGradient();
    };
    ASSIGN_OR_RETURN(update_graph_, compute_->Capture(update));
    ASSIGN_OR_RETURN(prepare_graph_,
                     compute_->Capture([this] { return algorithm_->PrepareBatch(); }));
  }
  // Capturing has trained on zeros.
  RETURN_IF_ERROR(ClearTotals());
  return state_.Initialize(config_.run.seed);
}

// A collective cannot be captured. So an update is two graphs with the all-reduce between them, and
// a batch is prepared without a graph.
absl::Status Learner::CaptureGraphsAroundCollectives() {
  RETURN_IF_ERROR(compute_->Run([&] {
    ASSIGN_OR_RETURN(gradient_mean_,
                     GradientMean::Create(optimizer_->options(), spec_.models, workspace_.ranks));
    return absl::OkStatus();
  }));
  ASSIGN_OR_RETURN(totals_before_sitting_out_,
                   Block::CreateOnDevice(totals_.device.spec(), 1, compute_->device()));
  const auto contribute = [this] {
    RETURN_IF_ERROR(gradient_mean_->Begin());
    RETURN_IF_ERROR(algorithm_->ComputeGradient());
    return gradient_mean_->Contribute();
  };
  const auto contribute_nothing = [this] {
    RETURN_IF_ERROR(gradient_mean_->Begin());
    return gradient_mean_->ContributeNothing();
  };
  const auto apply_mean = [this] {
    RETURN_IF_ERROR(gradient_mean_->Finish());
    return ApplyGradient();
  };
  ASSIGN_OR_RETURN(ComputeStream::Graph first_half, compute_->Capture(contribute));
  ASSIGN_OR_RETURN(const ComputeStream::Graph second_half, compute_->Capture(apply_mean));
  const auto update_after = [&](ComputeStream::Graph before) {
    return [this, before = std::move(before), second_half] {
      RETURN_IF_ERROR(before());
      RETURN_IF_ERROR(timeline_.OnHost(Activity::kAllReduce, [this] {
        return compute_->Run([this] { return gradient_mean_->AllReduce(); });
      }));
      return second_half();
    };
  };
  update_graph_ = update_after(std::move(first_half));
  idle_update_ = update_after([=, this] { return compute_->Run(contribute_nothing); });
  prepare_graph_ = [this] { return compute_->Run([this] { return algorithm_->PrepareBatch(); }); };
  return prepare_graph_();  // If memory cannot hold this, it fails now.
}

absl::Status Learner::CreatePolicies(ComputeStreams& streams) {
  Backend& backend = workspace_.backend;
  const std::shared_ptr<Device>& device = compute_->device();
  ASSIGN_OR_RETURN(exchange_, WeightExchange::Create(device, BytesOf(spec_.models[0])));
  const PolicyOptions acting = {
      .model = spec_.models[0],
      .env = env_,
      .exploration = spec_.exploration,
      .min_rows = (config_.actors.envs + kGroupsPerActor - 1) / kGroupsPerActor,
      .max_rows = config_.total_envs(),
      .starts_at_random = spec_.starts_at_random && config_.run.init.empty(),
      .seed = SeedOfRank(config_.run.seed, workspace_.ranks.place().rank),
      .planner = PlannerFor(config_, env_)};
  ASSIGN_OR_RETURN(policy_, CreateModulePolicy(acting, std::move(streams.inference), exchange_,
                                               timeline_, backend));
  ASSIGN_OR_RETURN(snapshot_, Block::Create(state_.saved_block().spec(), 1, device));
  ASSIGN_OR_RETURN(snapshot_copied_, device->CreateEvent());
  if (streams.evaluation == nullptr) return absl::OkStatus();

  ASSIGN_OR_RETURN(frozen_, FrozenWeights::Create(device, streams.evaluation->device(),
                                                  BytesOf(policy_model())));
  ASSIGN_OR_RETURN(frozen_policy_,
                   CreateModulePolicy(PolicyOptions::ForEvaluation(config_, env_, policy_model()),
                                      std::move(streams.evaluation), frozen_, timeline_, backend));
  return absl::OkStatus();
}

}  // namespace rollpack
