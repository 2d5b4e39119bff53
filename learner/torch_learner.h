// Runs any algorithm's plan with LibTorch.
#ifndef ROLLPACK_LEARNER_TORCH_LEARNER_H_
#define ROLLPACK_LEARNER_TORCH_LEARNER_H_

#include <memory>

#include <absl/status/statusor.h>

#include "learner/lane.h"
#include "learner/learner.h"
#include "learner/plan.h"
#include "learner/timeline.h"
#include "learner/weight_exchange.h"

namespace rollpack {

struct Lanes {
  std::unique_ptr<Lane> training;
  std::unique_ptr<Lane> inference;
  std::unique_ptr<Lane> evaluation;  // May be null, or on another device.
};

// With fresh weights. It takes a trial step, so one that memory cannot hold fails here, with
// kResourceExhausted and what to change. `timeline` must outlive the learner.
absl::StatusOr<std::unique_ptr<Learner>> CreateTorchLearner(const Config& config,
                                                            const EnvSpec& env, const Plan& plan,
                                                            const Spec& batch_spec, Lanes lanes,
                                                            Timeline& timeline);

// The policy that is evaluated: no exploration, and as many rows as one actor has.
absl::StatusOr<std::unique_ptr<Policy>> CreateFrozenPolicy(const Config& config, const EnvSpec& env,
                                                           const Model& model,
                                                           std::unique_ptr<Lane> lane,
                                                           std::shared_ptr<WeightSource> source,
                                                           Timeline& timeline);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TORCH_LEARNER_H_
