#include "learner/inference/module_policy.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "learner/compute/launcher.h"
#include "learner/inference/state_table.h"
#include "learner/inference/value_chooser.h"
#include "learner/losses/action_heads.h"
#include "learner/training/mirrored_block.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// The reply has the first two fields for discrete actions, and the third for other actions.
constexpr const char* kActionProbs = "action_probs";
constexpr const char* kSampleProbs = "sample_probs";  // Only with exploration.
constexpr const char* kOutputs = "outputs";

class ModulePolicy final : public Policy {
 public:
  ModulePolicy(std::unique_ptr<ComputeStream> compute, std::shared_ptr<WeightSource> source,
               Timeline& timeline, Activity activity)
      : compute_(std::move(compute)),
        source_(std::move(source)),
        timeline_(timeline),
        activity_(activity) {}

  absl::Status SetUp(const PolicyOptions& options, Backend& backend) {
    if ((options.planner != nullptr) != (options.model.head == Model::Head::kSoftmaxAndValue))
      return Invalid("the policy's network does not fit learner.algorithm and env.name");
    if (options.env.is_continuous()) values_.emplace(options);
    if (const int64_t size = options.model.state_size(); size > 0) states_.emplace(size, *compute_);
    if (states_) extra_fields_ = states_->reply_fields();
    if (options.planner) extra_fields_ = options.planner->extra_fields();
    std::vector<Field> fields = {{"weights", {options.model.size()}}};
    const int64_t rates = std::ssize(options.exploration);
    if (rates > 0) fields.push_back({"exploration", {rates}});
    ASSIGN_OR_RETURN(const MirroredBlock state,
                     MirroredBlock::Create(fields, 1, compute_->device()));
    std::ranges::copy(options.exploration, state.host.values<float>("exploration").begin());
    weights_ = ValuesOf(state.device, "weights", 0, options.model.size());
    if (rates > 0) exploration_ = ValuesOf(state.device, "exploration", 0, rates);

    absl::Status ready = state.Upload(compute_->stream());
    ready.Update(compute_->Run([&] {
      ASSIGN_OR_RETURN(module_, backend.CreateModule({.model = options.model,
                                                      .weights = *weights_,
                                                      .stream = compute_->stream()}));
      return absl::OkStatus();
    }));
    ready.Update(compute_->Finish());
    RETURN_IF_ERROR(ready);

    // About a tenth of a millisecond on one core.
    constexpr int64_t kQuickProducts = 4'000'000;
    if (compute_->device()->is_host() && module_->is_fused() && !options.planner)
      max_quick_rows_ = kQuickProducts / options.model.size();

    for (int64_t rows = options.min_rows; buckets_.empty() || max_rows() < options.max_rows;
         rows *= 2) {
      const absl::Status added = AddBucket(options, rows);
      if (absl::IsResourceExhausted(added)) {
        return About(
            absl::StrCat("an answer for ", rows,
                         " environments does not fit; lower actors.envs or the model's size"),
            added);
      }
      RETURN_IF_ERROR(added);
    }
    return absl::OkStatus();
  }

  int64_t max_rows() const override { return buckets_.back().request.host.rows(); }
  int64_t max_quick_rows() const override { return max_quick_rows_; }
  const Block& Request(int64_t rows) override { return BucketFor(rows).request.host; }

  absl::StatusOr<Reply> Answer(int64_t rows) override {
    const Timeline::Clock::time_point start = Timeline::Clock::now();
    const Bucket& bucket = BucketFor(rows);
    const Stream stream = compute_->stream();
    ASSIGN_OR_RETURN(const int64_t version, source_->Take(weights_->data(0), stream));
    const auto enqueue = [&]() -> absl::Status {
      RETURN_IF_ERROR(bucket.request.Upload(stream));
      if (states_) RETURN_IF_ERROR(states_->Load(bucket.request, bucket.reply.device, rows));
      RETURN_IF_ERROR(bucket.graph());
      if (states_)
        RETURN_IF_ERROR(states_->Store(bucket.request.device, bucket.reply.device, rows));
      return bucket.reply.Download(stream);
    };
    RETURN_IF_ERROR(timeline_.OnDevice(activity_, *compute_->device(), stream, enqueue));
    // Spins instead of sleeping, because actors wait for this answer, and waking a thread takes
    // about as long as running a small network.
    const bool spins = activity_ == Activity::kInference;
    RETURN_IF_ERROR(spins ? compute_->device()->Synchronize(stream) : compute_->Finish());
    timeline_.Add(activity_, start);
    const auto field = [&](const char* name) { return bucket.reply.host.values<float>(name); };
    Reply reply = {field(kActionProbs), field(kSampleProbs), version};
    if (values_) {
      values_->Fill(rows, field(kOutputs).data(),
                    ArrayOf<bool>(bucket.request.host, fields::kActionMask), reply);
    }
    reply.extra_fields = &extra_fields_;
    reply.extras = bucket.extras;
    return reply;
  }

 private:
  // A graph needs fixed shapes, so each padded request size has its own blocks and graph.
  struct Bucket {
    MirroredBlock request;
    MirroredBlock reply;
    ComputeStream::Graph graph;
    std::vector<Column> extras = {};  // The host's arrays of `extra_fields_`.
  };

  std::vector<Field> RequestFields(const PolicyOptions& options) const {
    std::vector<Field> request = {options.model.input};
    const Spec& observation = options.env.observation;
    if (const auto mask = observation.Find(fields::kActionMask))
      request.push_back(observation[*mask]);
    if (states_ || options.exploration.size() > 1)
      request.push_back({Policy::kStream, {}, DType::kInt64});
    if (states_) request.push_back({Policy::kFirst, {}, DType::kBool});
    return request;
  }

  std::vector<Field> ReplyFields(const PolicyOptions& options) const {
    const std::vector<int64_t> shape =
        values_ ? module_->output().shape : std::vector{options.env.actions};
    std::vector<Field> reply = {{values_ ? kOutputs : kActionProbs, shape}};
    if (!options.exploration.empty()) reply.push_back({kSampleProbs, shape});
    std::ranges::copy(extra_fields_.fields(), std::back_inserter(reply));
    return reply;
  }

  // Returns the work that fills `reply` from `request`.
  absl::StatusOr<ComputeStream::Work> AnswerOn(const PolicyOptions& options, const Block& request,
                                               const Block& reply) const {
    const int64_t rows = request.rows();
    const Launcher launcher(compute_->device(), compute_->stream());
    ASSIGN_OR_RETURN(const Block outputs,
                     values_ ? RowsOf(reply, kOutputs, module_->output(), 0, rows)
                             : launcher.Allocate({{kOutputs, {options.env.actions}}}, rows));
    Module::ForwardArguments forward = {request, outputs};
    if (states_) forward.recurrence = states_->RecurrenceIn(request, reply);
    ComputeStream::Work fill_outputs = [this, forward] { return module_->Forward(forward); };
    if (values_) return fill_outputs;
    if (options.planner) {
      ASSIGN_OR_RETURN(fill_outputs,
                       options.planner->Plan({*module_, launcher, request, reply, outputs,
                                              options.deterministic, options.seed}));
    }
    const DiscreteHead head = {
        FloatsOf(outputs),
        rows,
        {ArrayOf<bool>(request, fields::kActionMask), static_cast<int32_t>(options.env.actions)},
        options.model.head == Model::Head::kGreedy || options.deterministic || options.planner,
        ArrayOf<float>(reply, kActionProbs),
        ArrayOf<float>(reply, kSampleProbs),
        exploration_ ? FloatsOf(*exploration_) : nullptr,
        exploration_ ? exploration_->rows() : 0,
        ArrayOf<int64_t>(request, Policy::kStream)};
    return [fill_outputs, head, launcher] {
      RETURN_IF_ERROR(fill_outputs());
      return launcher.Launch(head, Launcher::TeamsFor(head.rows));
    };
  }

  absl::Status AddBucket(const PolicyOptions& options, int64_t rows) {
    const std::shared_ptr<Device>& device = compute_->device();
    ASSIGN_OR_RETURN(const MirroredBlock request,
                     MirroredBlock::Create(RequestFields(options), rows, device));
    ASSIGN_OR_RETURN(const MirroredBlock reply,
                     MirroredBlock::Create(ReplyFields(options), rows, device));
    RETURN_IF_ERROR(request.Upload(compute_->stream()));
    if (states_) RETURN_IF_ERROR(reply.Upload(compute_->stream()));
    ASSIGN_OR_RETURN(ComputeStream::Work answer, AnswerOn(options, request.device, reply.device));
    ASSIGN_OR_RETURN(ComputeStream::Graph graph, compute_->Capture(std::move(answer)));
    buckets_.push_back({request, reply, std::move(graph)});
    for (const Field& field : extra_fields_.fields())
      buckets_.back().extras.push_back({ArrayOf<std::byte>(reply.host, field.name), field.bytes()});
    return absl::OkStatus();
  }

  const Bucket& BucketFor(int64_t rows) const {
    return *std::find_if(buckets_.begin(), buckets_.end() - 1,
                         [&](const Bucket& bucket) { return bucket.request.host.rows() >= rows; });
  }

  const std::unique_ptr<ComputeStream> compute_;
  const std::shared_ptr<WeightSource> source_;
  Timeline& timeline_;
  const Activity activity_;
  std::optional<Block> weights_;
  std::optional<Block> exploration_;
  std::unique_ptr<Module> module_;
  std::vector<Bucket> buckets_;
  int64_t max_quick_rows_ = 0;
  Spec extra_fields_;                   // What the server records beside each action.
  std::optional<ValueChooser> values_;  // Empty for discrete actions.
  std::optional<StateTable> states_;    // Empty without memory.
};

}  // namespace

PolicyOptions PolicyOptions::ForEvaluation(const Config& config, const EnvSpec& env,
                                           const Model& model) {
  constexpr int64_t kHalvings = 3;  // Few environments are still playing at an evaluation's end.
  const int64_t min_rows = ((config.actors.envs - 1) >> kHalvings) + 1;
  return {.model = model,
          .env = env,
          .min_rows = min_rows,
          .max_rows = config.actors.envs,
          .activity = Activity::kEvaluationInference,
          .deterministic = config.eval.deterministic,
          .seed = ~static_cast<uint64_t>(config.run.seed),
          .planner = PlannerFor(config, env)};
}

std::shared_ptr<const Planner> PlannerFor(const Config& config, const EnvSpec& env) {
  const auto create = FindAlgorithm(config.learner.algorithm).create_planner;
  return create == nullptr ? nullptr : create(config, env);
}

absl::StatusOr<std::unique_ptr<Policy>> CreateModulePolicy(const PolicyOptions& options,
                                                           std::unique_ptr<ComputeStream> compute,
                                                           std::shared_ptr<WeightSource> source,
                                                           Timeline& timeline, Backend& backend) {
  auto policy = std::make_unique<ModulePolicy>(std::move(compute), std::move(source), timeline,
                                               options.activity);
  RETURN_IF_ERROR(policy->SetUp(options, backend));
  return policy;
}

}  // namespace rollpack
