// Starts the kernels, on the current GPU.
#ifndef ROLLPACK_REPLAY_KERNELS_KERNELS_H_
#define ROLLPACK_REPLAY_KERNELS_KERNELS_H_

#include <cuda_runtime_api.h>

#include "replay/kernels/copy_ranges.h"
#include "replay/kernels/pack.h"
#include "replay/kernels/unpack.h"

namespace rollpack {

cudaError_t LaunchUnpack(UnpackJob job, cudaStream_t stream);
cudaError_t LaunchPack(PackJob job, cudaStream_t stream);
cudaError_t LaunchCopyRanges(CopyRangesJob job, cudaStream_t stream);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_KERNELS_KERNELS_H_
