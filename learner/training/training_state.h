// The weights of all of an algorithm's networks, their gradient, and the optimizer's state.
#ifndef ROLLPACK_LEARNER_TRAINING_TRAINING_STATE_H_
#define ROLLPACK_LEARNER_TRAINING_TRAINING_STATE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/checkpoint/safetensors.h"
#include "learner/training/mirrored_block.h"
#include "learner/training/optimizer.h"
#include "rollpack/learner/compute_stream.h"

namespace rollpack {

// The weights, the gradient and each of Adam's moments are flat arrays on the device. One kernel
// can therefore update every network, one all-reduce shares the gradient, and one copy saves a
// checkpoint.
class TrainingState {
 public:
  // In `models`, the models that the optimizer trains must come first. The values are unspecified
  // until Clear, Initialize or Load. `compute` must outlive the state.
  static absl::StatusOr<TrainingState> Create(std::vector<Model> models, ComputeStream& compute);

  // Views of one model's weights and gradient, for ModuleOptions. An untrained model has no
  // gradient.
  Block WeightsOf(size_t model) const;
  std::optional<Block> GradientOf(size_t model) const;
  OptimizerOptions ForOptimizer(double max_grad_norm, Block total_grad_norm) const;

  // These methods wait for the compute stream. Clear sets every value to 0. An untrained copy of a
  // model starts with that model's weights.
  absl::Status Clear();
  absl::Status Initialize(uint64_t seed);
  absl::Status Load(const Arrays& arrays);

  // The device block that holds everything that a checkpoint saves.
  const Block& saved_block() const { return state_.device; }
  // Splits a host copy of saved_block() into a checkpoint's arrays. Any thread may call this.
  Arrays ArraysOf(const Block& copy) const;

 private:
  // One array of a checkpoint, which is the concatenation of some segments of the flat state.
  struct SavedArray {
    std::string name;
    std::vector<int64_t> shape;
    std::vector<std::span<float>> segments;
  };

  TrainingState(std::vector<Model> models, std::vector<int64_t> offsets, ComputeStream& compute,
                MirroredBlock state, Block gradient);

  int64_t trained_size() const { return gradient_.rows(); }
  std::vector<SavedArray> SavedArraysOf(const Block& copy) const;
  absl::Status Upload();

  std::vector<Model> models_;
  std::vector<int64_t> offsets_;  // Where each model starts, and then where the last one ends.
  ComputeStream* compute_;
  MirroredBlock state_;
  Block gradient_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_TRAINING_STATE_H_
