// Inference by LibTorch.
#ifndef ROLLPACK_LEARNER_TORCH_POLICY_H_
#define ROLLPACK_LEARNER_TORCH_POLICY_H_

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "learner/lane.h"
#include "learner/model.h"
#include "learner/weight_exchange.h"
#include "rollpack/env_spec.h"
#include "service/policy.h"

namespace rollpack {

struct TorchPolicyOptions {
  Model model;
  EnvSpec env;
  // Requests are padded to `group_rows` times a power of two, up to `total_rows` or just over.
  int64_t group_rows = 1;
  int64_t total_rows = 1;
};

// The softmax of a model's outputs over the legal actions. An answer is one upload, one graph and
// one download on `lane`, from the newest weights in `exchange`.
absl::StatusOr<std::unique_ptr<Policy>> CreateTorchPolicy(const TorchPolicyOptions& options,
                                                          std::unique_ptr<Lane> lane,
                                                          std::shared_ptr<WeightExchange> exchange);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TORCH_POLICY_H_
