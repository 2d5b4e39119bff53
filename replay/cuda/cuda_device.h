// The CUDA implementation of Device. A build without the CUDA toolkit links absent/no_cuda.cc in
// place of cuda_device.cc.
#ifndef ROLLPACK_REPLAY_CUDA_CUDA_DEVICE_H_
#define ROLLPACK_REPLAY_CUDA_CUDA_DEVICE_H_

#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/device.h"

namespace rollpack {

// Fails with kFailedPrecondition and the reason if there is no such GPU or it cannot be used.
absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(int index);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_CUDA_CUDA_DEVICE_H_
