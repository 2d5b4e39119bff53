#include "learner/network/fused/simd_tile_operations.h"

namespace rollpack {
namespace {

struct Avx512 {
  using Vector = float __attribute__((vector_size(64)));
  static constexpr int kBlockVectors = 4;  // A block's sums take 24 of the 32 registers.
};

}  // namespace

TileOperations Avx512TileOperations() { return SimdTileOperations<Avx512>::Named("avx512"); }

}  // namespace rollpack
