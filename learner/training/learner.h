// Trains an algorithm's networks on batches, and shares their weights with the policies.
#ifndef ROLLPACK_LEARNER_TRAINING_LEARNER_H_
#define ROLLPACK_LEARNER_TRAINING_LEARNER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "learner/inference/frozen_weights.h"
#include "learner/inference/weight_exchange.h"
#include "learner/metrics/timeline.h"
#include "learner/ranks/gradient_mean.h"
#include "learner/training/training_state.h"
#include "rollpack/learner/algorithm.h"
#include "rollpack/replay_buffer.h"
#include "rollpack/service/policy.h"

namespace rollpack {

struct ComputeStreams {
  std::unique_ptr<ComputeStream> training;
  std::unique_ptr<ComputeStream> inference;
  std::unique_ptr<ComputeStream> evaluation;  // May be null, or on another device.
};

// What some batches came to.
struct TrainStats {
  int64_t batches = 0;
  int64_t updates = 0;
  std::map<std::string, double> losses = {};  // Means over the updates or batches.
  int64_t steps = 0;                          // All steps but padding.
  int64_t fresh = 0;                          // The steps that were not too old.
  int64_t used = 0;                           // The fresh steps that were within the limit.
  int64_t total_lag = 0;                      // Summed over `steps`.
  bool saw_every_step = true;                 // False if a batch was stopped in its first pass.
  absl::Status diverged = {};                 // Not OK if a loss is not finite.
};

// The trainer's thread uses it, apart from the two policies, which the server's threads use. Only
// Collect, FrozenArrays and Load always wait for the device.
class Learner {
 public:
  // Returns a checkpoint's arrays. Any thread may call it, before the next Snapshot.
  using Saved = std::function<absl::StatusOr<Arrays>()>;

  // A learner with new weights. It takes a trial step, so if memory cannot hold a step it fails
  // here, with kResourceExhausted and what to change. The last three arguments must outlive it.
  // With several ranks, all must call this, and all must then call Train or SitOut with the same
  // options for each batch.
  static absl::StatusOr<std::unique_ptr<Learner>> Create(const Config& config, const EnvSpec& env,
                                                         const AlgorithmSpec& spec,
                                                         const Spec& batch_spec,
                                                         ComputeStreams streams, Timeline& timeline,
                                                         Backend& backend,
                                                         RankGroup& ranks = RankGroup::Alone());
  // Waits for queued work, which reads the members.
  ~Learner();

  // The stream for which batches must be sampled.
  Stream stream() const { return compute_->stream(); }

  // Queues the batch's updates. New priorities go to `buffer`, which the batch came from.
  absl::Status Train(const Batch& batch, const TrainOptions& options, ReplayBuffer& buffer);
  // For a rank that has no batch: queues the updates of the other ranks' batches.
  absl::Status SitOut(TrainOptions options);
  // Waits for the batches since the last call, and returns their statistics.
  absl::StatusOr<TrainStats> Collect();

  // Each takes the weights as they will be at this point of the stream. Publish takes them for
  // policy(), Freeze for frozen_policy(), and Snapshot for a checkpoint.
  absl::Status Publish(int64_t version);
  absl::Status Freeze(int64_t version);
  absl::StatusOr<Saved> Snapshot();
  // The policy's arrays as of the latest Freeze.
  absl::StatusOr<Arrays> FrozenArrays();
  absl::Status Load(const Arrays& arrays) { return state_.Load(arrays); }

  // The policy that acts.
  Policy& policy() { return *policy_; }
  // The policy that is evaluated, without exploration. Null if the run has no evaluations.
  Policy* frozen_policy() { return frozen_policy_.get(); }
  const Model& policy_model() const { return spec_.models[spec_.policy()]; }

 private:
  Learner(Config config, EnvSpec env, AlgorithmSpec spec, std::unique_ptr<ComputeStream> compute,
          TrainingState state, Block batch, MirroredBlock totals, Timeline& timeline,
          Backend& backend, RankGroup& ranks);

  absl::Status CaptureGraphs();
  absl::Status CaptureGraphsAroundCollectives();
  absl::Status CreatePolicies(ComputeStreams& streams);
  // `update` makes one gradient update. Returns how many were made.
  absl::StatusOr<int64_t> QueueUpdates(const TrainOptions& options,
                                       const ComputeStream::Graph& update);
  absl::Status ApplyGradient();
  // Call after each pass. Waits for the device, if the spec has a pass limit.
  absl::StatusOr<bool> ExceedsPassLimit(int64_t contributors);
  float TotalOf(size_t term) const;
  absl::Status ClearTotals() const { return zero_totals_->device.CopyTo(totals_.device, stream()); }

  const Config config_;
  const EnvSpec env_;
  const AlgorithmSpec spec_;
  Timeline& timeline_;
  const std::unique_ptr<ComputeStream> compute_;
  TrainingState state_;
  const MirroredBlock totals_;  // Losses and counts, summed on the device since the last Collect.
  std::optional<MirroredBlock> zero_totals_;
  Workspace workspace_;
  std::unique_ptr<Algorithm> algorithm_;
  std::optional<Optimizer> optimizer_;
  ComputeStream::Graph prepare_graph_;
  ComputeStream::Graph update_graph_;
  // These three are only for several ranks.
  std::optional<GradientMean> gradient_mean_;
  ComputeStream::Graph idle_update_;
  std::optional<Block> totals_before_sitting_out_;
  // What the host has counted since the last Collect.
  TrainStats stats_;
  float limited_total_ = 0;  // The total of the limited term, when it was last read.

  std::shared_ptr<WeightExchange> exchange_;
  std::unique_ptr<Policy> policy_;
  std::shared_ptr<FrozenWeights> frozen_;
  std::unique_ptr<Policy> frozen_policy_;
  std::optional<Block> snapshot_;
  std::unique_ptr<Event> snapshot_copied_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_LEARNER_H_
