#include "learner/network/fused/simd_tile_operations.h"

namespace rollpack {
namespace {

struct Avx2 {
  using Vector = float __attribute__((vector_size(32)));
  static constexpr int kBlockVectors = 2;  // A block's sums take 12 of the 16 registers.
};

}  // namespace

TileOperations Avx2TileOperations() { return SimdTileOperations<Avx2>::Named("avx2"); }

}  // namespace rollpack
