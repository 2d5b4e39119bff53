#include "learner/torch_policy.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <ATen/ops/exp.h>

#include "learner/mirror.h"
#include "learner/network.h"
#include "rollpack/torch.h"
#include "schema/status.h"

namespace rollpack {
namespace {

constexpr const char* kActionProbs = "action_probs";

// A graph needs fixed shapes, so there is one for each size of request.
struct Bucket {
  Mirror request;
  Mirror reply;
  Lane::Graph graph;
};

absl::StatusOr<Bucket> CreateBucket(const TorchPolicyOptions& options, int64_t rows,
                                    const Network& network, Lane& lane) {
  std::vector<Field> inputs = {options.model.input};
  if (const auto mask = options.env.observation.Find(fields::kActionMask)) {
    inputs.push_back(options.env.observation[*mask]);
  }
  ASSIGN_OR_RETURN(Mirror request, Mirror::Create(inputs, rows, lane.device()));
  ASSIGN_OR_RETURN(Mirror reply,
                   Mirror::Create({{kActionProbs, {options.env.actions}}}, rows, lane.device()));
  ASSIGN_OR_RETURN(Lane::Graph graph,
                   lane.Capture([network, obs = AsTensor(request.device, options.model.input.name),
                                 mask = AsTensor(request.device, fields::kActionMask),
                                 probs = AsTensor(reply.device, kActionProbs)]() mutable {
                     at::exp_out(probs, MaskedLogSoftmax(network.Forward(obs), mask));
                   }));
  return Bucket{std::move(request), std::move(reply), std::move(graph)};
}

class TorchPolicy final : public Policy {
 public:
  TorchPolicy(std::unique_ptr<Lane> lane, std::shared_ptr<WeightExchange> exchange, Block weights,
              std::vector<Bucket> buckets)
      : lane_(std::move(lane)),
        exchange_(std::move(exchange)),
        weights_(std::move(weights)),
        buckets_(std::move(buckets)) {}

  int64_t max_rows() const override { return buckets_.back().request.host.rows(); }

  const Block& Request(int64_t rows) override { return BucketFor(rows).request.host; }

  absl::StatusOr<Probabilities> Answer(int64_t rows) override {
    const Bucket& bucket = BucketFor(rows);
    const Stream stream = lane_->stream();
    ASSIGN_OR_RETURN(const int64_t version, exchange_->Take(weights_.data(0), stream));
    RETURN_IF_ERROR(bucket.request.Upload(stream));
    RETURN_IF_ERROR(bucket.graph());
    RETURN_IF_ERROR(bucket.reply.Download(stream));
    RETURN_IF_ERROR(lane_->Finish());
    return Probabilities{bucket.reply.host.values<float>(kActionProbs), {}, version};
  }

 private:
  const Bucket& BucketFor(int64_t rows) const {
    return *std::find_if(buckets_.begin(), buckets_.end() - 1,
                         [&](const Bucket& bucket) { return bucket.request.host.rows() >= rows; });
  }

  std::unique_ptr<Lane> lane_;
  std::shared_ptr<WeightExchange> exchange_;
  Block weights_;
  std::vector<Bucket> buckets_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Policy>> CreateTorchPolicy(
    const TorchPolicyOptions& options, std::unique_ptr<Lane> lane,
    std::shared_ptr<WeightExchange> exchange) {
  ASSIGN_OR_RETURN(const Mirror weights,
                   Mirror::Create({{"weights", {options.model.size()}}}, 1, lane->device()));
  const Network network(options.model, AsTensor(weights.device, "weights")[0], /*trainable=*/false);
  std::vector<Bucket> buckets;
  for (int64_t rows = options.group_rows;; rows *= 2) {
    ASSIGN_OR_RETURN(Bucket bucket, CreateBucket(options, rows, network, *lane));
    buckets.push_back(std::move(bucket));
    if (rows >= options.total_rows) break;
  }
  return std::make_unique<TorchPolicy>(std::move(lane), std::move(exchange), weights.device,
                                       std::move(buckets));
}

}  // namespace rollpack
