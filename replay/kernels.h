// Starts the kernels, on the current GPU.
#ifndef ROLLPACK_REPLAY_KERNELS_H_
#define ROLLPACK_REPLAY_KERNELS_H_

#include <cuda_runtime_api.h>

#include "replay/pack.h"
#include "replay/unpack.h"

namespace rollpack {

cudaError_t LaunchUnpack(UnpackJob job, cudaStream_t stream);
cudaError_t LaunchPack(PackJob job, cudaStream_t stream);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_KERNELS_H_
