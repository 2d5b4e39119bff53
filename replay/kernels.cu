#include <algorithm>

#include "replay/kernels.h"

namespace rollpack {
namespace {

constexpr int kPackThreads = 256;
// A block has one tile in flight, for about half of its time, and a link of 50 GB/s wants about
// 200 KB in flight. More blocks would only keep multiprocessors from training while they wait.
constexpr int64_t kBlocksAcrossLink = 64;
constexpr int64_t kMostBlocks = 4096;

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

}  // namespace

cudaError_t LaunchUnpack(UnpackJob job, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(
      std::clamp<int64_t>(job.tiles, 1, job.across_link ? kBlocksAcrossLink : kMostBlocks));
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

}  // namespace rollpack
