// What a kernel is written against. A kernel is a struct of numbers and device pointers with a
// method `void operator()(const Team&) const`, and one source serves the CPU and the GPU.
//
// nvcc compiles every header in kernels/, losses/ and algorithms/, so those headers include only
// each other, this file and the standard library.
#ifndef ROLLPACK_LEARNER_COMPUTE_KERNEL_H_
#define ROLLPACK_LEARNER_COMPUTE_KERNEL_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "rollpack/replay/host_device.h"

// Follows each kernel's definition, and has nvcc compile the kernel.
#ifdef __CUDACC__
#define ROLLPACK_KERNEL(Name) template int LaunchOnGpu<Name>(const Name&, int32_t, void*)
#else
#define ROLLPACK_KERNEL(Name) static_assert(std::is_trivially_copyable_v<Name>)
#endif

// Precedes a loop whose iterations do not read each other's writes, so that GCC may use SIMD.
#if defined(__CUDACC__) || defined(__clang__)
#define ROLLPACK_INDEPENDENT
#else
#define ROLLPACK_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace rollpack {

// Queues a kernel on a stream of the current GPU, and returns a cudaError_t.
template <typename Kernel>
int LaunchOnGpu(const Kernel& kernel, int32_t teams, void* stream);

// std::min and std::max cannot be called on a GPU. If `a` is NaN, so is the result.
template <typename T>
ROLLPACK_HOST_DEVICE T Min(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
ROLLPACK_HOST_DEVICE T Max(T a, T b) {
  return b > a ? b : a;
}
template <typename T>
ROLLPACK_HOST_DEVICE T Clamp(T value, T low, T high) {
  return Min(Max(value, low), high);
}

// Threads that can wait for each other. On a GPU a team is a thread block, and several teams run a
// kernel. On the CPU one team of one thread runs it. Every thread of a team must make the same
// calls to Sync, ForEach, Scan, Total and Sum.
class Team {
 public:
  static constexpr int32_t kGpuThreads = 256;
  static constexpr int32_t kMaxCount = 256;

  // This team's position among all the teams, and this thread's position in the team.
#ifdef __CUDA_ARCH__
  __device__ int32_t index() const { return blockIdx.x; }
  __device__ int32_t count() const { return gridDim.x; }
  __device__ int32_t rank() const { return threadIdx.x; }
  __device__ int32_t size() const { return kGpuThreads; }
  __device__ void Sync() const { __syncthreads(); }
#else
  ROLLPACK_HOST_DEVICE int32_t index() const { return 0; }
  ROLLPACK_HOST_DEVICE int32_t count() const { return 1; }
  ROLLPACK_HOST_DEVICE int32_t rank() const { return 0; }
  ROLLPACK_HOST_DEVICE int32_t size() const { return 1; }
  ROLLPACK_HOST_DEVICE void Sync() const {}
#endif
  // Whether this is the one thread, of all the teams, that writes the kernel's single results.
  ROLLPACK_HOST_DEVICE bool is_first_thread() const { return index() == 0 && rank() == 0; }

  // This team calls `work` for 0 to `items` - 1. Its threads then see each other's writes.
  template <typename Index, typename Work>
  ROLLPACK_HOST_DEVICE void ForEach(Index items, Work work) const {
    for (Index i = rank(); i < items; i += size()) work(i);
    Sync();
  }

  // All the teams together call `work` once for each of 0 to `items` - 1. No thread waits.
  template <typename Work>
  ROLLPACK_HOST_DEVICE void Split(int64_t items, Work work) const {
    for (int64_t i = index() * size() + rank(); i < items; i += count() * size()) work(i);
  }

  // Sums of one value from each thread of the team, added in a fixed order.
  struct Sums {
    double before;  // Over the threads of lower rank.
    double total;
  };
  ROLLPACK_HOST_DEVICE Sums Scan(double value) const {
#ifdef __CUDA_ARCH__
    constexpr int32_t kGroup = 16;
    __shared__ double before[kGpuThreads];
    __shared__ double groups[kGpuThreads / kGroup + 1];
    const auto scan = [](double* values, int32_t length) {
      double sum = 0;
#pragma unroll 4
      for (int32_t i = 0; i < length; ++i) {
        const double own = values[i];
        values[i] = sum;
        sum += own;
      }
      return sum;
    };
    before[rank()] = value;
    Sync();
    ForEach(kGpuThreads / kGroup,
            [&](int32_t i) { groups[i] = scan(before + i * kGroup, kGroup); });
    ForEach(1, [&](int32_t) { groups[kGpuThreads / kGroup] = scan(groups, kGpuThreads / kGroup); });
    // The next Scan changes only this thread's own entry before its first Sync.
    return {groups[rank() / kGroup] + before[rank()], groups[kGpuThreads / kGroup]};
#else
    return {0, value};
#endif
  }
  ROLLPACK_HOST_DEVICE double Total(double value) const { return Scan(value).total; }

  // This team's sum of `term` over 0 to `items` - 1.
  template <typename Term>
  ROLLPACK_HOST_DEVICE double Sum(int64_t items, Term term) const {
    // Independent sums, so that an addition need not wait for the one before it.
    constexpr int32_t kSums = 4;
    double sums[kSums] = {};
    int64_t i = rank();
    for (; i + (kSums - 1) * size() < items; i += kSums * size()) {
      for (int32_t k = 0; k < kSums; ++k) sums[k] += term(i + k * size());
    }
    for (; i < items; i += size()) sums[0] += term(i);
    return Total((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  // One of `parts` consecutive and nearly equal ranges that cover 0 to `items`.
  struct Range {
    int64_t begin;
    int64_t end;
  };
  static ROLLPACK_HOST_DEVICE Range Part(int64_t items, int64_t part, int64_t parts) {
    return {items * part / parts, items * (part + 1) / parts};
  }
  ROLLPACK_HOST_DEVICE Range TeamsPart(int64_t items) const {
    return Part(items, index(), count());
  }
  ROLLPACK_HOST_DEVICE Range ThreadsPart(int64_t items) const {
    return Part(items, rank(), size());
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_COMPUTE_KERNEL_H_
