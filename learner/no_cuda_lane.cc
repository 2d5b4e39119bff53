#include "learner/cuda_lane.h"

namespace rollpack {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the CUDA build takes ownership.
int64_t TorchBytes(const Device& /*gpu*/) { return 0; }
void LimitTorchBytes(const Device& /*gpu*/, int64_t /*bytes*/) {}

absl::StatusOr<std::unique_ptr<Lane>> OpenCudaLane(Lane::Parts /*parts*/) {
  return absl::FailedPreconditionError(
      "the learner was built against a PyTorch without CUDA 13; use learner.device=cpu");
}

}  // namespace rollpack
