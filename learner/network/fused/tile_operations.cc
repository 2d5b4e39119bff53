#include "learner/network/fused/tile_operations.h"

#include <vector>

#include "learner/network/fused/simd_tile_operations.h"

namespace rollpack {
namespace {

// Vectors of four floats, which the compiler maps to SSE2, to NEON, or to plain arithmetic.
struct Portable {
  using Vector = float __attribute__((vector_size(16)));
  static constexpr int kBlockVectors = 2;
};

std::vector<TileOperations> FindSupported() {
  std::vector<TileOperations> supported;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) supported.push_back(Avx512TileOperations());
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    supported.push_back(Avx2TileOperations());
#endif
  supported.push_back(SimdTileOperations<Portable>::Named("portable"));
  return supported;
}

}  // namespace

std::span<const TileOperations> SupportedTileOperations() {
  static const std::vector<TileOperations> supported = FindSupported();
  return supported;
}

}  // namespace rollpack
