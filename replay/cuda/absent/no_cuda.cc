#include "replay/cuda/cuda_device.h"

namespace rollpack {

absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(int /*index*/) {
  return absl::FailedPreconditionError(
      "no GPU can be used, as rollpack was built without the CUDA toolkit");
}

}  // namespace rollpack
