#include "learner/torch_policy.h"

#include <algorithm>
#include <utility>

#include <ATen/ops/exp.h>

#include "learner/distribution.h"
#include "learner/mirror.h"
#include "learner/network.h"
#include "rollpack/torch.h"
#include "schema/status.h"

namespace rollpack {
namespace {

constexpr const char* kActionProbs = "action_probs";
constexpr const char* kSampleProbs = "sample_probs";
constexpr const char* kMean = "mean";
constexpr const char* kLogStd = "log_std";

// Fills the reply from the request. `rates` is undefined if nothing explores.
Lane::Work Answering(const Network& network, const at::Tensor& rates, const Block& request,
                     const Block& reply) {
  const bool is_gaussian = network.model().head == Model::Head::kGaussian;
  return
      [=, obs = AsTensor(request, network.model().input.name),
       mask = AsTensor(request, fields::kActionMask), stream = AsTensor(request, Policy::kStream),
       first = AsTensor(reply, is_gaussian ? kMean : kActionProbs),
       second = AsTensor(reply, is_gaussian ? kLogStd : kSampleProbs)]() mutable {
        const at::Tensor outputs = network.Forward(obs);
        if (is_gaussian) {
          const std::vector<at::Tensor> halves = outputs.chunk(2, 1);
          first.copy_(halves[0]);
          second.copy_(halves[1]);
          return;
        }
        if (network.model().head == Model::Head::kGreedy) {
          first.zero_().scatter_(1, BestAction(outputs, mask), 1);
        } else {
          at::exp_out(first, MaskedLogSoftmax(outputs, mask));
        }
        if (!rates.defined()) return;
        const at::Tensor own =
            stream.defined() ? rates.index_select(0, stream.remainder(rates.size(0))) : rates;
        second.copy_(Explore(first, mask, own.unsqueeze(1)));
      };
}

// A graph needs fixed shapes, so there is one for each size of request.
struct Bucket {
  Mirror request;
  Mirror reply;
  Lane::Graph graph;
};

absl::StatusOr<Bucket> CreateBucket(const TorchPolicyOptions& options, int64_t rows,
                                    const Network& network, const at::Tensor& rates, Lane& lane) {
  const EnvSpec& env = options.env;
  std::vector<Field> inputs = {options.model.input};
  if (const auto mask = env.observation.Find(fields::kActionMask))
    inputs.push_back(env.observation[*mask]);
  if (options.exploration.size() > 1) inputs.push_back({Policy::kStream, {}, DType::kInt64});
  std::vector<Field> outputs = {{env.is_continuous() ? kMean : kActionProbs, {env.actions}}};
  if (env.is_continuous() || rates.defined()) {
    outputs.push_back({env.is_continuous() ? kLogStd : kSampleProbs, {env.actions}});
  }
  ASSIGN_OR_RETURN(Mirror request, Mirror::Create(inputs, rows, lane.device()));
  ASSIGN_OR_RETURN(Mirror reply, Mirror::Create(outputs, rows, lane.device()));
  RETURN_IF_ERROR(request.Upload(lane.stream()));
  ASSIGN_OR_RETURN(Lane::Graph graph,
                   lane.Capture(Answering(network, rates, request.device, reply.device)));
  return Bucket{std::move(request), std::move(reply), std::move(graph)};
}

class TorchPolicy final : public Policy {
 public:
  TorchPolicy(std::unique_ptr<Lane> lane, std::shared_ptr<WeightSource> source, Block weights,
              std::vector<Bucket> buckets, Timeline& timeline, Activity activity)
      : lane_(std::move(lane)),
        source_(std::move(source)),
        weights_(std::move(weights)),
        buckets_(std::move(buckets)),
        timeline_(timeline),
        activity_(activity) {}

  int64_t max_rows() const override { return buckets_.back().request.host.rows(); }

  const Block& Request(int64_t rows) override { return BucketFor(rows).request.host; }

  absl::StatusOr<Reply> Answer(int64_t rows) override {
    const Timeline::Clock::time_point start = Timeline::Clock::now();
    const Bucket& bucket = BucketFor(rows);
    const Stream stream = lane_->stream();
    ASSIGN_OR_RETURN(const int64_t version, source_->Take(weights_.data(0), stream));
    const auto enqueue = [&]() -> absl::Status {
      RETURN_IF_ERROR(bucket.request.Upload(stream));
      RETURN_IF_ERROR(bucket.graph());
      return bucket.reply.Download(stream);
    };
    RETURN_IF_ERROR(timeline_.OnDevice(activity_, *lane_->device(), stream, enqueue));
    // Waking a thread takes about as long as a small network does, and actors wait for it.
    const bool spins = activity_ == Activity::kInference;
    RETURN_IF_ERROR(spins ? lane_->device()->Synchronize(stream) : lane_->Finish());
    timeline_.Add(activity_, start);
    const Block& reply = bucket.reply.host;
    return Reply{reply.values<float>(kActionProbs), reply.values<float>(kSampleProbs), version,
                 reply.values<float>(kMean), reply.values<float>(kLogStd)};
  }

 private:
  const Bucket& BucketFor(int64_t rows) const {
    return *std::find_if(buckets_.begin(), buckets_.end() - 1,
                         [&](const Bucket& bucket) { return bucket.request.host.rows() >= rows; });
  }

  std::unique_ptr<Lane> lane_;
  std::shared_ptr<WeightSource> source_;
  Block weights_;
  std::vector<Bucket> buckets_;
  Timeline& timeline_;
  Activity activity_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Policy>> CreateTorchPolicy(const TorchPolicyOptions& options,
                                                          std::unique_ptr<Lane> lane,
                                                          std::shared_ptr<WeightSource> source,
                                                          Timeline& timeline) {
  std::vector<Field> fields = {{"weights", {options.model.size()}}};
  if (!options.exploration.empty()) fields.push_back({"rates", {std::ssize(options.exploration)}});
  ASSIGN_OR_RETURN(const Mirror state, Mirror::Create(fields, 1, lane->device()));
  std::ranges::copy(options.exploration, state.host.values<float>("rates").begin());
  RETURN_IF_ERROR(state.Upload(lane->stream()));
  RETURN_IF_ERROR(lane->Finish());
  const Network network(options.model, AsTensor(state.device, "weights")[0], /*trainable=*/false);
  const at::Tensor rates =
      options.exploration.empty() ? at::Tensor() : AsTensor(state.device, "rates")[0];
  std::vector<Bucket> buckets;
  for (int64_t rows = options.least_rows;; rows *= 2) {
    absl::StatusOr<Bucket> bucket = CreateBucket(options, rows, network, rates, *lane);
    if (absl::IsResourceExhausted(bucket.status())) {
      return About(
          absl::StrCat("an answer for ", rows,
                       " environments does not fit; lower actors.envs or the model's size"),
          bucket.status());
    }
    RETURN_IF_ERROR(bucket.status());
    buckets.push_back(*std::move(bucket));
    if (rows >= options.most_rows) break;
  }
  return std::make_unique<TorchPolicy>(std::move(lane), std::move(source), state.device,
                                       std::move(buckets), timeline, options.activity);
}

}  // namespace rollpack
