// The device-specific functions behind TorchBackend. A build whose PyTorch has no CUDA links
// no_cuda_stream.cc in place of cuda_stream.cc.
#ifndef ROLLPACK_LEARNER_NETWORK_TORCH_STREAMS_H_
#define ROLLPACK_LEARNER_NETWORK_TORCH_STREAMS_H_

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/learner/compute_stream.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<ComputeStream>> OpenCudaComputeStream(ComputeStream::Parts parts);

// How much of a GPU's memory LibTorch has taken, and the most that it may take.
int64_t TorchBytes(const Device& gpu);
void LimitTorchBytes(const Device& gpu, int64_t bytes);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_TORCH_STREAMS_H_
