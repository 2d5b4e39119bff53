// The optimizer, which turns one flat gradient into new weights.
#ifndef ROLLPACK_LEARNER_TRAINING_OPTIMIZER_H_
#define ROLLPACK_LEARNER_TRAINING_OPTIMIZER_H_

#include <cstdint>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/compute/launcher.h"
#include "learner/kernels/adam.h"
#include "rollpack/block.h"
#include "rollpack/learner/model.h"

namespace rollpack {

// Every block is float32 and on the device, with one value in each row.
struct OptimizerOptions {
  // Neighbouring weights that share their hyperparameters.
  struct ParameterGroup {
    Model::Training training;
    int64_t offset;
    int64_t size;
  };

  // These four blocks have the same layout, and `groups` covers all their rows.
  Block weights;
  Block gradient;
  Block first_moment;
  Block second_moment;
  std::vector<ParameterGroup> groups;
  Block step_count;

  double max_grad_norm;
  Block total_grad_norm;  // Each step adds the gradient's norm, before clipping, to this.
  Stream stream;
};

// Adam, after clipping the whole gradient by its norm. Like a Module, an optimizer is created and
// called inside its ComputeStream's Run or Capture.
class Optimizer {
 public:
  static absl::StatusOr<Optimizer> Create(OptimizerOptions options);

  const OptimizerOptions& options() const { return options_; }

  // Must not be called during a capture. Replaying a captured Step uses the latest rate.
  absl::Status SetLearningRate(double rate) const;
  absl::Status Step() const;

 private:
  Optimizer(OptimizerOptions options, Launcher launcher, Block scratch);

  OptimizerOptions options_;
  Launcher launcher_;
  Block scratch_;  // The learning rate, and MeasureGradient's sums.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_OPTIMIZER_H_
