// Runs any kernel on a GPU. Only nvcc reads this file, before the headers that define the kernels.
#ifndef ROLLPACK_LEARNER_COMPUTE_CUDA_GPU_LAUNCH_H_
#define ROLLPACK_LEARNER_COMPUTE_CUDA_GPU_LAUNCH_H_

#include <cuda_runtime.h>

#include "learner/compute/kernel.h"

namespace rollpack {

template <typename Kernel>
__global__ void __launch_bounds__(Team::kGpuThreads)
    RunTeams(const __grid_constant__ Kernel kernel) {
  kernel(Team());
}

template <typename Kernel>
int LaunchOnGpu(const Kernel& kernel, int32_t teams, void* stream) {
  void* arguments[] = {const_cast<Kernel*>(&kernel)};
  return cudaLaunchKernel(RunTeams<Kernel>, teams, Team::kGpuThreads, arguments, 0,
                          static_cast<cudaStream_t>(stream));
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_COMPUTE_CUDA_GPU_LAUNCH_H_
