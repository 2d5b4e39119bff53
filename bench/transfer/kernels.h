// Starts the benchmark's own kernels, on the current GPU.
#ifndef ROLLPACK_BENCH_TRANSFER_KERNELS_H_
#define ROLLPACK_BENCH_TRANSFER_KERNELS_H_

#include <cuda_runtime_api.h>

#include "bench/transfer/scatter.h"

namespace rollpack {

cudaError_t LaunchScatter(ScatterJob job, cudaStream_t stream);
cudaError_t LaunchBusy(int64_t nanoseconds, cudaStream_t stream);

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_TRANSFER_KERNELS_H_
