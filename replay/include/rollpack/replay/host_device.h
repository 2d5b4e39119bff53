// Helpers for code that is compiled both for the host and into CUDA kernels.
#ifndef ROLLPACK_REPLAY_HOST_DEVICE_H_
#define ROLLPACK_REPLAY_HOST_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "rollpack/schema/host_device.h"

// Unrolls the loop that follows, so that the small arrays that it indexes can live in registers.
#if defined(__CUDA_ARCH__) || defined(__clang__)
#define ROLLPACK_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define ROLLPACK_UNROLL
#else
#define ROLLPACK_UNROLL _Pragma("GCC unroll 64")
#endif

namespace rollpack {

// Bytes that move in one aligned load or store. A misaligned access faults on a GPU, and UBSan
// reports it on the host.
template <typename T, int kCount = 1>
struct __attribute__((aligned(sizeof(T) * kCount), may_alias)) Word {
  T parts[kCount];
};
using WideWord = Word<uint64_t, 2>;

// Kernels read whole wide words, so the memory that they read is allocated in multiples of this
// size.
inline constexpr int64_t kWideWordBytes = sizeof(WideWord);

ROLLPACK_HOST_DEVICE constexpr int64_t RoundUp(int64_t value, int64_t step) {
  return (value + step - 1) / step * step;
}

// How far an address lies past a multiple of `alignment`, which is a power of two.
ROLLPACK_HOST_DEVICE int32_t Misalignment(const std::byte* address, int32_t alignment) {
  return static_cast<int32_t>(reinterpret_cast<uintptr_t>(address)) & (alignment - 1);
}

// Loads a word from an address that need not be aligned.
template <typename W>
ROLLPACK_HOST_DEVICE W LoadWord(const std::byte* from) {
#ifdef __CUDA_ARCH__
  // On a GPU, memcpy from an address of unknown alignment goes byte by byte.
  if (Misalignment(from, sizeof(W)) == 0) return *reinterpret_cast<const W*>(from);
#endif
  W word;
  memcpy(&word, from, sizeof(W));
  return word;
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_HOST_DEVICE_H_
