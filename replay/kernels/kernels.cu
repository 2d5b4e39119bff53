#include <algorithm>

#include "replay/kernels/kernels.h"

namespace rollpack {
namespace {

constexpr int kPackThreads = 256;
// The limit on thread blocks for a kernel that reads or writes host memory. A thread block has one
// tile in flight for about half of its time, and a link of 50 GB/s needs about 200 KB in flight.
// More blocks would only wait for the link, on multiprocessors that training could use.
constexpr int64_t kBlocksAcrossLink = 64;
constexpr int64_t kMaxBlocks = 4096;

struct BlockTeam {
  template <typename Work>
  __device__ void operator()(int32_t count, Work work) const {
    for (int32_t i = threadIdx.x; i < count; i += UnpackScratch::kThreads) work(i);
    __syncthreads();
  }
};

__global__ void __launch_bounds__(UnpackScratch::kThreads)
    Unpack(const __grid_constant__ UnpackJob job) {
  __shared__ UnpackScratch scratch;
  for (int64_t tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
    UnpackTile(job, tile, scratch, BlockTeam{});
  }
}

__global__ void Pack(const __grid_constant__ PackJob job) {
  PackShare(job, blockIdx.x * kPackThreads + threadIdx.x, gridDim.x * kPackThreads);
}

__global__ void CopyRanges(const __grid_constant__ CopyRangesJob job) {
  for (int64_t range = blockIdx.x; range < job.count; range += gridDim.x) {
    CopyRangeShare(job, range, threadIdx.x, kPackThreads);
  }
}

}  // namespace

cudaError_t LaunchUnpack(UnpackJob job, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(
      std::clamp<int64_t>(job.tiles, 1, job.across_link ? kBlocksAcrossLink : kMaxBlocks));
  void* arguments[] = {&job};
  return cudaLaunchKernel(Unpack, blocks, UnpackScratch::kThreads, arguments, 0, stream);
}

cudaError_t LaunchPack(PackJob job, cudaStream_t stream) {
  int64_t longest = 0;
  for (int32_t i = 0; i < job.count; ++i) longest = std::max(longest, job.copies[i].bytes);
  const auto blocks = static_cast<unsigned>(
      std::clamp<int64_t>(longest / kWideWordBytes / kPackThreads, 1, kBlocksAcrossLink));
  void* arguments[] = {&job};
  return cudaLaunchKernel(Pack, blocks, kPackThreads, arguments, 0, stream);
}

cudaError_t LaunchCopyRanges(CopyRangesJob job, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(std::clamp<int64_t>(job.count, 1, kBlocksAcrossLink));
  void* arguments[] = {&job};
  return cudaLaunchKernel(CopyRanges, blocks, kPackThreads, arguments, 0, stream);
}

}  // namespace rollpack
