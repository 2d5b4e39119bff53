#include "learner/compute/streams.h"

namespace rollpack {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the CUDA build takes ownership.
absl::StatusOr<std::unique_ptr<ComputeStream>> OpenGpuComputeStream(
    ComputeStream::Parts /*parts*/) {
  return absl::FailedPreconditionError("rollpack was built without the CUDA toolkit");
}

}  // namespace rollpack
