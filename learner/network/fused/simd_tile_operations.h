// TileOperations in the compiler's own vector types, which serve every instruction set.
//
// Files with different compiler flags include this header. The linker keeps one copy of an inline
// function, and that copy could need instructions that the processor lacks. So all code here
// depends on the template parameter, and calls nothing from the standard library.
#ifndef ROLLPACK_LEARNER_NETWORK_FUSED_SIMD_TILE_OPERATIONS_H_
#define ROLLPACK_LEARNER_NETWORK_FUSED_SIMD_TILE_OPERATIONS_H_

#include <cstdint>
#include <type_traits>
#include <utility>

#include "learner/network/fused/tile_operations.h"

namespace rollpack {

// `Isa` gives `Vector`, and `kBlockVectors`: how many vectors wide a block of sums is. A block has
// kBlockLines lines, and should nearly fill the registers.
template <typename Isa>
class SimdTileOperations {
 public:
  static TileOperations Named(const char* name) {
    return {name, Transpose, Forward, PassBack, AddGradient, AddNarrowGradient};
  }

 private:
  using Vector = typename Isa::Vector;
  static constexpr int kLanes = sizeof(Vector) / sizeof(float);
  static constexpr int kBlockLines = 6;
  static constexpr int kBlockVectors = Isa::kBlockVectors;
  template <int kValue>
  using Constant = std::integral_constant<int, kValue>;

  static Vector Load(const float* from) {
    Vector vector;
    __builtin_memcpy(&vector, from, sizeof(vector));
    return vector;
  }
  static void Store(float* to, Vector vector) { __builtin_memcpy(to, &vector, sizeof(vector)); }

  // The sum over k of left(line, k) * right[k], for `lines` lines of `columns` columns.
  struct Product {
    int64_t lines;
    int64_t columns;
    int64_t depth;
    const float* left;
    int64_t left_line_stride;
    int64_t left_depth_stride;
    const float* right;
    int64_t right_stride;
  };

  template <int kLines, int kVectors, typename Finish>
  static void MultiplyBlock(const Product& job, int64_t line, int64_t column, Finish finish) {
    Vector sums[kLines][kVectors] = {};
    const float* left = job.left + line * job.left_line_stride;
    const float* right = job.right + column;
#pragma GCC unroll 2
    for (int64_t k = 0; k < job.depth; ++k) {
      ROLLPACK_UNROLL for (int i = 0; i < kLines; ++i) {
        ROLLPACK_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[i][v] += left[i * job.left_line_stride] * Load(right + v * kLanes);
        }
      }
      left += job.left_depth_stride;
      right += job.right_stride;
    }
    ROLLPACK_UNROLL for (int i = 0; i < kLines; ++i) {
      ROLLPACK_UNROLL for (int v = 0; v < kVectors; ++v) {
        finish(line + i, column + v * kLanes, sums[i][v]);
      }
    }
  }

  template <int kLines, typename Finish>
  static void MultiplyLines(const Product& job, int64_t line, Finish finish) {
    int64_t column = 0;
    const auto blocks = [&]<int kVectors>(Constant<kVectors>) {
      for (; column + (kVectors - 1) * kLanes < job.columns; column += kVectors * kLanes)
        MultiplyBlock<kLines, kVectors>(job, line, column, finish);
    };
    blocks(Constant<kBlockVectors>());
    if constexpr (kBlockVectors > 2) blocks(Constant<2>());
    blocks(Constant<1>());
  }

  // Calls finish(line, column, sums) for each vector of the product.
  template <typename Finish>
  static void Multiply(const Product& job, Finish finish) {
    int64_t line = 0;
    const auto blocks = [&]<int kLines>(Constant<kLines>) {
      for (; line + kLines <= job.lines; line += kLines) MultiplyLines<kLines>(job, line, finish);
    };
    blocks(Constant<kBlockLines>());
    blocks(Constant<4>());
    blocks(Constant<2>());
    blocks(Constant<1>());
  }

  // Calls `use` with the activation as a compile-time constant.
  template <typename Use>
  static void WithActivation(Activation activation, Use use) {
    using enum Activation;
    if (activation == kTanh) return use(std::integral_constant<Activation, kTanh>());
    if (activation == kRelu) return use(std::integral_constant<Activation, kRelu>());
    use(std::integral_constant<Activation, kNone>());
  }

  [[gnu::flatten]] static void Forward(const Mlp::Dense& layer, const float* weights,
                                       const float* x, int64_t rows, float* y) {
    const Product job = {
        layer.outputs, rows, layer.inputs, weights + layer.weight, layer.inputs, 1, x, kLineStride};
    const float* const bias = weights + layer.bias;
    WithActivation(layer.activation, [&](auto activation) {
      Multiply(job, [=](int64_t line, int64_t row, Vector sums) {
        Store(y + line * kLineStride + row, Activate(activation.value, sums + bias[line]));
      });
    });
  }

  [[gnu::flatten]] static void PassBack(const Mlp::Dense& layer, const float* matrix,
                                        bool is_transposed, const float* delta, int64_t rows,
                                        Activation before, const float* x, float* next_delta) {
    const Product job = {layer.inputs,
                         rows,
                         layer.outputs,
                         matrix,
                         is_transposed ? layer.outputs : 1,
                         is_transposed ? 1 : layer.inputs,
                         delta,
                         kLineStride};
    WithActivation(before, [&](auto activation) {
      Multiply(job, [=](int64_t line, int64_t row, Vector sums) {
        const int64_t at = line * kLineStride + row;
        Store(next_delta + at, BackThrough(activation.value, sums, Load(x + at)));
      });
    });
  }

  [[gnu::flatten]] static void AddGradient(const Mlp::Dense& layer, const float* delta,
                                           int64_t rows, const float* x, int64_t x_stride,
                                           float* gradient) {
    const int64_t inputs = layer.inputs;
    const int64_t whole = inputs / kLanes * kLanes;
    float* const to = gradient + layer.weight;
    Multiply({layer.outputs, whole, rows, delta, kLineStride, 1, x, x_stride},
             [=](int64_t line, int64_t column, Vector sums) {
               float* const at = to + line * inputs + column;
               Store(at, Load(at) + sums);
             });
    if (whole < inputs) {
      Multiply({layer.outputs, 1, rows, delta, kLineStride, 1, x + whole, x_stride},
               [=](int64_t line, int64_t /*column*/, Vector sums) {
                 for (int64_t i = whole; i < inputs; ++i) to[line * inputs + i] += sums[i - whole];
               });
    }
    AddBiasGradient(layer, delta, rows, gradient);
  }

  // Each weight's gradient is the dot product of a line of `delta` and a line of `x`.
  [[gnu::flatten]] static void AddNarrowGradient(const Mlp::Dense& layer, const float* delta,
                                                 int64_t rows, const float* x, float* gradient) {
    for (int64_t line = 0; line < layer.outputs; ++line) {
      const float* const own = delta + line * kLineStride;
      AddLineSums(x, layer.inputs, rows, gradient + layer.weight + line * layer.inputs,
                  [=](Vector values, int64_t row) { return values * Load(own + row); });
    }
    AddBiasGradient(layer, delta, rows, gradient);
  }

  static void AddBiasGradient(const Mlp::Dense& layer, const float* delta, int64_t rows,
                              float* gradient) {
    AddLineSums(delta, layer.outputs, rows, gradient + layer.bias,
                [](Vector values, int64_t /*row*/) { return values; });
  }

  // Adds to `to[i]` the sum over the rows of `term(line i's values, row)`.
  template <typename Term>
  static void AddLineSums(const float* lines, int64_t count, int64_t rows, float* to, Term term) {
    int64_t line = 0;
    const auto blocks = [&]<int kLines>(Constant<kLines>) {
      for (; line + kLines <= count; line += kLines) {
        Vector sums[kLines] = {};
        for (int64_t row = 0; row < rows; row += kLanes) {
          ROLLPACK_UNROLL for (int i = 0; i < kLines; ++i) {
            sums[i] += term(Load(lines + (line + i) * kLineStride + row), row);
          }
        }
        const Vector totals = SumLanes<kLines, 1>(sums, Lanes());
        ROLLPACK_UNROLL for (int i = 0; i < kLines; ++i) to[line + i] += totals[i];
      }
    };
    blocks(Constant<4>());
    blocks(Constant<1>());
  }

  using Lanes = std::make_integer_sequence<int, kLanes>;

  // Lane i of the result is the sum of the lanes of `sums[i]`. Each stage adds the lanes that are
  // `kSpan` apart, and merges pairs of vectors while there are several.
  template <int kCount, int kSpan, int... kLane>
  static Vector SumLanes(Vector* sums, std::integer_sequence<int, kLane...> lanes) {
    if constexpr (kCount == 1)
      sums[0] += __builtin_shufflevector(sums[0], sums[0], (kLane ^ kSpan)...);
    ROLLPACK_UNROLL for (int i = 0; i < kCount / 2; ++i) {
      const Vector a = sums[2 * i];
      const Vector b = sums[2 * i + 1];
      const Vector crossed =
          __builtin_shufflevector(b, a, (kLane & kSpan ? kLanes + kLane : kLane)...);
      sums[i] = __builtin_shufflevector(a, b, (kLane & kSpan ? kLanes + kLane : kLane)...) +
                __builtin_shufflevector(crossed, crossed, (kLane ^ kSpan)...);
    }
    if constexpr (2 * kSpan < kLanes) return SumLanes<(kCount + 1) / 2, 2 * kSpan>(sums, lanes);
    return sums[0];
  }

  template <int kSpan, int... kLane>
  static void TransposeSquare(Vector* square, std::integer_sequence<int, kLane...> lanes) {
    ROLLPACK_UNROLL for (int i = 0; i < kLanes; ++i) {
      if ((i & kSpan) != 0) continue;
      const Vector a = square[i];
      const Vector b = square[i + kSpan];
      square[i] =
          __builtin_shufflevector(a, b, (kLane & kSpan ? kLanes + kLane - kSpan : kLane)...);
      square[i + kSpan] =
          __builtin_shufflevector(a, b, (kLane & kSpan ? kLanes + kLane : kLane + kSpan)...);
    }
    if constexpr (kSpan > 1) TransposeSquare<kSpan / 2>(square, lanes);
  }

  [[gnu::flatten]] static void Transpose(const float* from, int64_t from_stride, int64_t rows,
                                         int64_t columns, float* to, int64_t to_stride) {
    const int64_t whole_rows = rows / kLanes * kLanes;
    const int64_t whole_columns = columns / kLanes * kLanes;
    for (int64_t row = 0; row < whole_rows; row += kLanes) {
      for (int64_t column = 0; column < whole_columns; column += kLanes) {
        Vector square[kLanes];
        ROLLPACK_UNROLL for (int i = 0; i < kLanes; ++i) {
          square[i] = Load(from + (row + i) * from_stride + column);
        }
        TransposeSquare<kLanes / 2>(square, Lanes());
        ROLLPACK_UNROLL for (int i = 0; i < kLanes; ++i) {
          Store(to + (column + i) * to_stride + row, square[i]);
        }
      }
    }
    for (int64_t column = whole_columns; column < columns; ++column) {
      for (int64_t row = 0; row < whole_rows; ++row)
        to[column * to_stride + row] = from[row * from_stride + column];
    }
    for (int64_t row = whole_rows; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_FUSED_SIMD_TILE_OPERATIONS_H_
