// Inference by LibTorch.
#ifndef ROLLPACK_LEARNER_TORCH_POLICY_H_
#define ROLLPACK_LEARNER_TORCH_POLICY_H_

#include <cstdint>
#include <memory>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/lane.h"
#include "learner/model.h"
#include "learner/timeline.h"
#include "learner/weight_exchange.h"
#include "rollpack/env_spec.h"
#include "service/policy.h"

namespace rollpack {

struct TorchPolicyOptions {
  Model model;
  EnvSpec env;
  std::vector<float> exploration = {};  // As in Plan.
  // Requests are padded to `least_rows` times a power of two, up to `most_rows` or just over.
  int64_t least_rows = 1;
  int64_t most_rows = 1;
  Activity activity = Activity::kInference;
};

// What a model's head makes of its outputs. An answer is one upload, one graph and one download on
// `lane`, from the newest weights of `source`. `timeline` must outlive the policy.
absl::StatusOr<std::unique_ptr<Policy>> CreateTorchPolicy(const TorchPolicyOptions& options,
                                                          std::unique_ptr<Lane> lane,
                                                          std::shared_ptr<WeightSource> source,
                                                          Timeline& timeline);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TORCH_POLICY_H_
