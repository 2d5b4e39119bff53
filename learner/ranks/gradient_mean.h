// Averages the flat gradient over the ranks, with one all-reduce an update.
#ifndef ROLLPACK_LEARNER_RANKS_GRADIENT_MEAN_H_
#define ROLLPACK_LEARNER_RANKS_GRADIENT_MEAN_H_

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <absl/status/statusor.h>

#include "learner/compute/launcher.h"
#include "learner/kernels/rank_mean.h"
#include "learner/training/mirrored_block.h"
#include "learner/training/optimizer.h"
#include "rollpack/learner/rank_group.h"

namespace rollpack {

// An update calls Begin, computes its gradient, and calls Contribute. A rank without a batch calls
// Begin and ContributeNothing. Every rank then calls AllReduce and Finish. Create the object and
// call it inside the ComputeStream's Run. Begin, Contribute and Finish may be captured.
class GradientMean {
 public:
  // `flat` has the weights of `models`, in their order.
  static absl::StatusOr<GradientMean> Create(const OptimizerOptions& flat,
                                             std::span<const Model> models, RankGroup& ranks);

  absl::Status SetContributors(int64_t ranks) const;
  absl::Status Begin() const;
  absl::Status Contribute() const;
  absl::Status ContributeNothing() const { return launcher_.Clear(gradient_); }
  absl::Status AllReduce() const { return ranks_->Sum(gradient_, launcher_.stream()); }
  absl::Status Finish() const;

 private:
  GradientMean(const OptimizerOptions& flat, RankGroup& ranks, Block contributors);
  NetworkBuffers buffers() const;

  Launcher launcher_;
  RankGroup* ranks_;
  Block weights_;
  Block gradient_;
  Block contributors_;
  std::optional<MirroredBlock> buffers_;  // Empty if the networks have no buffers.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RANKS_GRADIENT_MEAN_H_
