// The mean and the variance of a batch, over the rows of all ranks.
#ifndef ROLLPACK_LEARNER_TRAINING_SHARED_MOMENTS_H_
#define ROLLPACK_LEARNER_TRAINING_SHARED_MOMENTS_H_

#include <cstdint>
#include <utility>

#include <absl/status/statusor.h>

#include "learner/compute/launcher.h"
#include "rollpack/learner/model.h"
#include "rollpack/learner/rank_group.h"

namespace rollpack {

// Create it and call it inside the ComputeStream's Run. In `counts`, a row that counts has 1, and
// any other row has 0.
class SharedMoments {
 public:
  // For rows of `width` values.
  static absl::StatusOr<SharedMoments> Create(int64_t width, Launcher launcher, RankGroup& ranks);

  // If a model's first layer normalizes, adds the rows to that layer's statistics in `weights`.
  absl::Status UpdateNormalizer(const Model& model, const Block& weights, const Block& input,
                                const Block& counts) const;
  // Brings the values that count to mean 0 and standard deviation 1. The width must be 1.
  absl::Status StandardizeValues(float* values, const Block& counts) const;

 private:
  SharedMoments(Launcher launcher, RankGroup& ranks, Block sums)
      : launcher_(std::move(launcher)), ranks_(&ranks), sums_(std::move(sums)) {}

  Launcher launcher_;
  RankGroup* ranks_;
  Block sums_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_SHARED_MOMENTS_H_
