#include "bench/transfer/kernels.h"

namespace rollpack {
namespace {

constexpr int kThreads = 256;
constexpr int kBusyBlocks = 32;  // Few enough for any GPU to run them all at once.

__global__ void Scatter(const __grid_constant__ ScatterJob job) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index < job.rows * job.width) ScatterOne(job, index);
}

__device__ int64_t Nanoseconds() {
  int64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void Busy(int64_t nanoseconds) {
  for (const int64_t end = Nanoseconds() + nanoseconds; Nanoseconds() < end;) continue;
}

}  // namespace

cudaError_t LaunchScatter(ScatterJob job, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(job.rows * job.width / kThreads + 1);
  void* arguments[] = {&job};
  return cudaLaunchKernel(Scatter, blocks, kThreads, arguments, 0, stream);
}

cudaError_t LaunchBusy(int64_t nanoseconds, cudaStream_t stream) {
  void* arguments[] = {&nanoseconds};
  return cudaLaunchKernel(Busy, kBusyBlocks, kThreads, arguments, 0, stream);
}

}  // namespace rollpack
