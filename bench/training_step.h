// One supervised step of a model, as the learner takes it and as plain LibTorch does.
#ifndef ROLLPACK_BENCH_TRAINING_STEP_H_
#define ROLLPACK_BENCH_TRAINING_STEP_H_

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "learner/lane.h"
#include "learner/weights.h"

namespace rollpack {

// Both ways have the same batch, loss and first weights. Only ours clips the gradient, by a norm
// that it never reaches.
struct TrainingSteps {
  // Fails unless a few steps of each leave the same weights.
  static absl::StatusOr<TrainingSteps> Create(const Model& model, int64_t rows,
                                              std::shared_ptr<Device> device);

  std::unique_ptr<Lane> lane;
  Weights weights;
  Lane::Graph ours = nullptr;
  Lane::Work eager = nullptr;  // With torch::optim::Adam, on weights of its own.
};

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_TRAINING_STEP_H_
