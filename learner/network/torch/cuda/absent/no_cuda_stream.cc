#include "learner/network/torch/streams.h"

namespace rollpack {

int64_t TorchBytes(const Device& /*gpu*/) { return 0; }
void LimitTorchBytes(const Device& /*gpu*/, int64_t /*bytes*/) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the CUDA build takes ownership.
absl::StatusOr<std::unique_ptr<ComputeStream>> OpenCudaComputeStream(
    ComputeStream::Parts /*parts*/) {
  return absl::FailedPreconditionError(
      "the learner was built against a PyTorch without CUDA 13; use learner.device=cpu");
}

}  // namespace rollpack
