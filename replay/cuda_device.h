// The CUDA device. A build without the toolkit links no_cuda.cc in place of cuda_device.cc.
#ifndef ROLLPACK_REPLAY_CUDA_DEVICE_H_
#define ROLLPACK_REPLAY_CUDA_DEVICE_H_

#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/device.h"

namespace rollpack {

// kFailedPrecondition, with the reason, if there is no such GPU.
absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(int index);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_CUDA_DEVICE_H_
