// The interface of an algorithm's arithmetic: from a batch, through the modules, to the flat
// gradient.
#ifndef ROLLPACK_LEARNER_ALGORITHM_H_
#define ROLLPACK_LEARNER_ALGORITHM_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/learner/algorithm_spec.h"
#include "rollpack/learner/backend.h"
#include "rollpack/learner/rank_group.h"

namespace rollpack {

// What changes from batch to batch.
struct TrainOptions {
  // The version of the weights before this batch. It also seeds the batch's shuffling, so that a
  // resumed run repeats it.
  int64_t version = 0;
  double learning_rate = 0;
  double fraction_done = 0;  // Of the run.
  // A step is left out if an older policy made it, or if `max_steps` other steps come first. Where
  // whole episodes are trained on, only whole episodes are left out.
  int64_t oldest_version = 0;
  int64_t max_steps = std::numeric_limits<int64_t>::max();
  // Asked between gradient updates. True skips those that remain.
  std::function<bool()> stop = [] { return false; };
  // How many ranks have a batch for these updates. The others only apply the mean gradient.
  int64_t contributors = 1;
};

// What an algorithm works on. It outlives the algorithm. Every block is on the device, and keeps
// its address.
struct Workspace {
  // The fields of `totals`, to which the algorithm adds.
  // float32: rows of the terms that the spec names. The learner adds the rows up.
  static constexpr const char* kTerms = "terms";
  // float32: the batch terms that the spec names.
  static constexpr const char* kBatchTerms = "batch_terms";
  // int64: a batch's real steps, those that are not too old, those that are used, and their lag.
  static constexpr const char* kStepCounts = "step_counts";

  // Makes a module for a part of `spec.models[model]`.
  absl::StatusOr<std::unique_ptr<Module>> CreateModule(size_t model, Model::Part part) const {
    return backend.CreateModule(
        {spec.models[model], part, weights[model], gradients[model], stream});
  }

  const Config& config;
  const EnvSpec& env;
  const AlgorithmSpec& spec;
  // For each of the spec's models, as in ModuleOptions.
  std::vector<Block> weights;
  std::vector<std::optional<Block>> gradients;
  Backend& backend;
  Stream stream;
  Block batch;  // The batch in training. The algorithm must clear it when it is made.
  Block totals;
  // Only PrepareBatch may call its collectives.
  RankGroup& ranks = RankGroup::Alone();
};

// For each batch the learner calls BeginBatch and PrepareBatch. For each update of that batch it
// calls BeginUpdate, ComputeGradient, the optimizer, and FinishUpdate.
//
// All calls are made inside the ComputeStream's Run or Capture. Only the two Begin methods are not
// captured, so the others must use fixed shapes and read nothing on the host. Their first calls
// are on a batch of zeros.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  virtual absl::Status BeginBatch(const TrainOptions& options) = 0;
  // Decides which steps are used, counts them, and computes targets that all updates share.
  virtual absl::Status PrepareBatch() = 0;

  // `update` counts from 0 in each batch.
  virtual absl::Status BeginUpdate(int64_t version, int64_t update) = 0;
  // Runs the modules forward, computes the loss, and runs them backward into the flat gradient.
  virtual absl::Status ComputeGradient() = 0;
  virtual absl::Status FinishUpdate() = 0;

  // New priorities, which ComputeGradient writes: a float32 for each window. Most have none.
  virtual std::optional<Block> priorities() const { return std::nullopt; }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHM_H_
