// The matrix products of the fused MLP on a CPU, for each instruction set.
//
// They work on a tile of up to kTileRows rows, which is stored transposed: each feature has a line
// of kLineStride floats, with one value for each row. A SIMD vector thus holds one feature of
// several rows. So layers of any width fill their vectors, and the weights are read where they lie.
#ifndef ROLLPACK_LEARNER_NETWORK_FUSED_TILE_OPERATIONS_H_
#define ROLLPACK_LEARNER_NETWORK_FUSED_TILE_OPERATIONS_H_

#include <cstdint>
#include <span>

#include "learner/kernels/mlp.h"

namespace rollpack {

inline constexpr int64_t kTileRows = 64;
// An odd number of cache lines, so that a tile's lines spread over all the sets of a cache.
inline constexpr int64_t kLineStride = kTileRows + 16;
inline constexpr int64_t kMaxLanes = 16;

// Every line starts at a multiple of 64 bytes. A product also computes the rest of the last vector
// of each line, beyond `rows`.
struct TileOperations {
  const char* name;
  // to[column][row] = from[row][column]
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                    float* to, int64_t to_stride);
  // y = activation(W x + b)
  void (*forward)(const Mlp::Dense& layer, const float* weights, const float* x, int64_t rows,
                  float* y);
  // The delta of the layer before: (W^T delta), taken back through the activation that gave `x`.
  // `matrix` is W, or with `is_transposed` a copy of W^T.
  void (*pass_back)(const Mlp::Dense& layer, const float* matrix, bool is_transposed,
                    const float* delta, int64_t rows, Activation before, const float* x,
                    float* next_delta);
  // dW += delta x, and db += the sums of delta's lines, which must be 0 beyond `rows`. Here `x` has
  // one line of `x_stride` floats for each row.
  void (*add_gradient)(const Mlp::Dense& layer, const float* delta, int64_t rows, const float* x,
                       int64_t x_stride, float* gradient);
  // The same, for `x` as it lies in the tile. It is the faster one for a layer that IsNarrow.
  void (*add_narrow_gradient)(const Mlp::Dense& layer, const float* delta, int64_t rows,
                              const float* x, float* gradient);

  static bool IsNarrow(const Mlp::Dense& layer) { return layer.inputs <= 8 || layer.outputs <= 4; }
};

// The operations that this processor can run, fastest first.
std::span<const TileOperations> SupportedTileOperations();

// Each is compiled for its own instruction set.
TileOperations Avx512TileOperations();
TileOperations Avx2TileOperations();

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_FUSED_TILE_OPERATIONS_H_
