// The Policy that answers the server's requests with a Module.
#ifndef ROLLPACK_LEARNER_INFERENCE_MODULE_POLICY_H_
#define ROLLPACK_LEARNER_INFERENCE_MODULE_POLICY_H_

#include <cstdint>
#include <memory>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/inference/planner.h"
#include "learner/inference/weight_exchange.h"
#include "learner/metrics/timeline.h"
#include "rollpack/learner/backend.h"
#include "rollpack/service/policy.h"

namespace rollpack {

struct PolicyOptions {
  // The options for evaluation, where the policy does not explore and answers one actor at a time.
  static PolicyOptions ForEvaluation(const Config& config, const EnvSpec& env, const Model& model);

  Model model;
  EnvSpec env;
  std::vector<float> exploration = {};  // As in AlgorithmSpec.
  // Requests are padded to `min_rows` times a power of two, up to `max_rows` or just over.
  int64_t min_rows = 1;
  int64_t max_rows = 1;
  Activity activity = Activity::kInference;
  bool deterministic = false;     // Whether to take the likeliest action, and not to draw one.
  bool starts_at_random = false;  // As in AlgorithmSpec.
  uint64_t seed = 0;
  std::shared_ptr<const Planner> planner = nullptr;  // Null if one pass of the model chooses.
};

// The planner of the configuration's algorithm, if it has one for this environment.
std::shared_ptr<const Planner> PlannerFor(const Config& config, const EnvSpec& env);

// Each answer takes one upload, one graph and one download on `compute`, and uses the newest
// weights of `source`. `timeline` and `backend` must outlive the policy.
absl::StatusOr<std::unique_ptr<Policy>> CreateModulePolicy(const PolicyOptions& options,
                                                           std::unique_ptr<ComputeStream> compute,
                                                           std::shared_ptr<WeightSource> source,
                                                           Timeline& timeline, Backend& backend);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_INFERENCE_MODULE_POLICY_H_
