// One supervised step of a model, as the learner takes it and as plain LibTorch does.
#ifndef ROLLPACK_BENCH_LEARNER_TRAINING_STEP_H_
#define ROLLPACK_BENCH_LEARNER_TRAINING_STEP_H_

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "learner/training/training_state.h"
#include "rollpack/learner/backend.h"

namespace rollpack {

// Both versions have the same batch, loss and initial weights. Only `ours` clips the gradient, at a
// norm that is never reached.
struct TrainingSteps {
  // Fails unless both versions reach the same weights after a few steps.
  static absl::StatusOr<TrainingSteps> Create(const Model& model, int64_t rows,
                                              const std::shared_ptr<Device>& device,
                                              Backend& backend);

  std::unique_ptr<ComputeStream> compute;
  std::unique_ptr<ComputeStream> torch_compute;
  TrainingState state;
  ComputeStream::Graph ours = nullptr;
  // It runs on `torch_compute`, with torch::optim::Adam and weights of its own.
  ComputeStream::Graph eager = nullptr;
};

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_LEARNER_TRAINING_STEP_H_
