// The fused MLP's kernels for a GPU.
//
// A team takes kTeamRows rows through every layer, so one launch runs the whole network.
// Activations are rows of Mlp::activations values in global memory, where the cache keeps them
// between layers. Each thread computes a 4 by 4 tile of a matrix product.
#ifndef ROLLPACK_LEARNER_KERNELS_GPU_MLP_H_
#define ROLLPACK_LEARNER_KERNELS_GPU_MLP_H_

#include <cstdint>

#include "learner/kernels/mlp.h"
#include "rollpack/learner/needed_rows.h"

namespace rollpack {

inline constexpr int32_t kTeamRows = 16;

struct Tile {
  static constexpr int32_t kSize = 4;
  float at[kSize][kSize] = {};

  template <typename Visit>
  static ROLLPACK_HOST_DEVICE void ForEach(Visit visit) {
    ROLLPACK_UNROLL for (int32_t i = 0; i < kSize * kSize; ++i) visit(i / kSize, i % kSize);
  }

  ROLLPACK_HOST_DEVICE Tile Transposed() const {
    Tile result;
    ForEach([&](int32_t row, int32_t column) { result.at[column][row] = at[row][column]; });
    return result;
  }

  ROLLPACK_HOST_DEVICE void AddProduct(const Tile& left, const Tile& right) {
    ROLLPACK_UNROLL for (int32_t k = 0; k < kSize; ++k) {
      ForEach([&](int32_t i, int32_t j) { at[i][j] += left.at[i][k] * right.at[k][j]; });
    }
  }
};

// A row-major matrix that starts at a multiple of 16 bytes.
template <typename Float>
struct Matrix {
  Float* data;
  int32_t rows;
  int32_t columns;
  int64_t stride;

  // The tile that starts at multiples of 4. It has zeros where it lies outside the matrix.
  ROLLPACK_HOST_DEVICE Tile Load(int32_t row, int32_t column) const {
    using Quad = Word<float, Tile::kSize>;
    const float* const corner = data + row * stride + column;
    Tile tile;
    if (stride % Tile::kSize != 0 || row + Tile::kSize > rows || column + Tile::kSize > columns) {
      Tile::ForEach([&](int32_t i, int32_t j) {
        if (row + i < rows && column + j < columns) tile.at[i][j] = corner[i * stride + j];
      });
      return tile;
    }
    ROLLPACK_UNROLL for (int32_t i = 0; i < Tile::kSize; ++i) {
      const Quad quad = *reinterpret_cast<const Quad*>(corner + i * stride);
      ROLLPACK_UNROLL for (int32_t j = 0; j < Tile::kSize; ++j) tile.at[i][j] = quad.parts[j];
    }
    return tile;
  }

  // Shares the tiles among a team. `compute(row, column)` returns a tile, and then
  // `store(element, value, row, column)` is called for each of its values inside the matrix.
  template <typename Compute, typename Store>
  ROLLPACK_HOST_DEVICE void Fill(const Team& team, Compute compute, Store store) const {
    const int32_t down = (rows + Tile::kSize - 1) / Tile::kSize;
    const int32_t across = (columns + Tile::kSize - 1) / Tile::kSize;
    team.ForEach(down * across, [&](int32_t number) {
      const int32_t row = number % down * Tile::kSize;
      const int32_t column = number / down * Tile::kSize;
      const Tile tile = compute(row, column);
      Tile::ForEach([&](int32_t i, int32_t j) {
        if (row + i < rows && column + j < columns)
          store(data[(row + i) * stride + column + j], tile.at[i][j], row + i, column + j);
      });
    });
  }
};

ROLLPACK_HOST_DEVICE Matrix<const float> WeightsOf(const Mlp::Dense& layer, const float* weights) {
  return {weights + layer.weight, layer.outputs, layer.inputs, layer.inputs};
}

struct MlpForward {
  Mlp mlp;
  const float* weights;
  TypedArray input;
  float* output;
  int64_t rows;
  NeededRows needed;
  // With `keeps`, a row for each input row. Otherwise kTeamRows rows for each team.
  float* activations;
  bool keeps;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const int64_t end = needed.Of(rows);
    for (int64_t first = team.index() * kTeamRows; first < end; first += team.count() * kTeamRows) {
      const auto count = static_cast<int32_t>(Min<int64_t>(kTeamRows, end - first));
      float* const own = activations + (keeps ? first : team.index() * kTeamRows) * mlp.activations;
      team.ForEach(count * mlp.inputs(), [&](int32_t i) {
        const int32_t column = i % mlp.inputs();
        const float value = input[first * mlp.inputs() + i];
        own[i / mlp.inputs() * mlp.activations + column] =
            mlp.normalizes() ? mlp.Normalize(weights, column, value) : value;
      });
      for (int32_t i = 0; i < mlp.depth; ++i) RunLayer(team, mlp.layers[i], own, count);
      team.ForEach(count, [&](int32_t row) {
        mlp.ApplyTail(weights, own + row * mlp.activations + mlp.last().output_at, 1,
                      output + (first + row) * mlp.outputs);
      });
    }
  }

 private:
  // y = activation(x W^T + b)
  ROLLPACK_HOST_DEVICE void RunLayer(const Team& team, Mlp::Dense layer, float* own,
                                     int32_t count) const {
    const Matrix<const float> x = {own + layer.input_at, count, layer.inputs, mlp.activations};
    const Matrix<float> y = {own + layer.output_at, count, layer.outputs, mlp.activations};
    const Matrix<const float> w = WeightsOf(layer, weights);
    y.Fill(
        team,
        [&](int32_t row, int32_t column) {
          Tile sum;
          for (int32_t k = 0; k < layer.inputs; k += Tile::kSize)
            sum.AddProduct(x.Load(row, k), w.Load(column, k).Transposed());
          return sum;
        },
        [&](float& element, float sum, int32_t /*row*/, int32_t column) {
          element = Activate(layer.activation, sum + weights[layer.bias + column]);
        });
  }
};
ROLLPACK_KERNEL(MlpForward);

// Each team adds up the weights' gradient over its own rows. SumArrays then adds the teams' sums in
// a fixed order, so that the result is the same in every run.
struct MlpBackward {
  Mlp mlp;
  const float* weights;
  const float* activations;
  const float* output_gradient;
  int64_t rows;
  NeededRows needed;
  float* deltas;          // For each team, two arrays of [kTeamRows, Mlp::widest].
  float* team_gradients;  // For each team, the MLP's range of the flat gradient. May be null.
  float* input_gradient;  // May be null.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const int64_t stride = int64_t{kTeamRows} * mlp.widest;
    const int64_t end = needed.Of(rows);
    if (team_gradients != nullptr && team.index() * kTeamRows >= end) {
      float* const sums = GradientOf(team, mlp.gradient_begin);
      team.ForEach(mlp.gradient_end - mlp.gradient_begin, [=](int64_t i) { sums[i] = 0; });
    }
    for (int64_t first = team.index() * kTeamRows; first < end; first += team.count() * kTeamRows) {
      Rows own = {.count = static_cast<int32_t>(Min<int64_t>(kTeamRows, end - first)),
                  .adds = first >= team.count() * kTeamRows,
                  .activations = activations + first * mlp.activations,
                  .delta = deltas + 2 * team.index() * stride,
                  .next_delta = deltas + (2 * team.index() + 1) * stride};
      Start(team, own, output_gradient + first * mlp.outputs);
      for (int32_t i = mlp.depth - 1; i >= 0; --i) {
        if (team_gradients != nullptr) AddWeightGradient(team, own, mlp.layers[i]);
        if (i > 0 || input_gradient != nullptr) PassBack(team, own, i);
      }
      if (input_gradient != nullptr) Finish(team, own, input_gradient + first * mlp.inputs());
    }
  }

 private:
  struct Rows {
    int32_t count;
    bool adds;  // Whether the team's gradient already holds the sums of earlier rows.
    const float* activations;
    float* delta;  // The gradient of the current layer's sums, before their activation.
    float* next_delta;
  };

  ROLLPACK_HOST_DEVICE float* GradientOf(const Team& team, int64_t offset) const {
    return team_gradients + team.index() * (mlp.gradient_end - mlp.gradient_begin) +
           (offset - mlp.gradient_begin);
  }

  ROLLPACK_HOST_DEVICE void Start(const Team& team, const Rows& own, const float* gradient) const {
    const Mlp::Dense& last = mlp.last();
    team.ForEach(own.count, [&](int32_t row) {
      float* const delta = own.delta + row * mlp.widest;
      const float* const y = own.activations + row * mlp.activations + last.output_at;
      mlp.BackThroughTail(gradient + row * mlp.outputs, delta, 1);
      for (int32_t i = 0; last.activation != Activation::kNone && i < last.outputs; ++i)
        delta[i] = BackThrough(last.activation, delta[i], y[i]);
    });
    if (team_gradients == nullptr || mlp.tail != Mlp::Tail::kGaussian) return;
    AddColumnSums(team, own, {gradient + last.outputs, own.count, last.outputs, mlp.outputs},
                  GradientOf(team, mlp.log_std));
  }

  static ROLLPACK_HOST_DEVICE void AddColumnSums(const Team& team, const Rows& own,
                                                 Matrix<const float> matrix, float* sums) {
    team.ForEach(matrix.columns, [&](int32_t column) {
      float sum = own.adds ? sums[column] : 0;
      for (int32_t row = 0; row < matrix.rows; ++row)
        sum += matrix.data[row * matrix.stride + column];
      sums[column] = sum;
    });
  }

  // dW += delta^T x, and db += the sum of delta's rows.
  ROLLPACK_HOST_DEVICE void AddWeightGradient(const Team& team, const Rows& own,
                                              Mlp::Dense layer) const {
    const Matrix<const float> delta = {own.delta, own.count, layer.outputs, mlp.widest};
    const Matrix<const float> x = {own.activations + layer.input_at, own.count, layer.inputs,
                                   mlp.activations};
    const Matrix<float> sums = {GradientOf(team, layer.weight), layer.outputs, layer.inputs,
                                layer.inputs};
    sums.Fill(
        team,
        [&](int32_t row, int32_t column) {
          Tile sum = own.adds ? sums.Load(row, column) : Tile();
          for (int32_t k = 0; k < own.count; k += Tile::kSize)
            sum.AddProduct(delta.Load(k, row).Transposed(), x.Load(k, column));
          return sum;
        },
        [](float& element, float sum, int32_t /*row*/, int32_t /*column*/) { element = sum; });
    AddColumnSums(team, own, delta, GradientOf(team, layer.bias));
  }

  // The delta of the layer before is (delta W), taken back through that layer's activation.
  ROLLPACK_HOST_DEVICE void PassBack(const Team& team, Rows& own, int32_t number) const {
    const Mlp::Dense layer = mlp.layers[number];
    const Activation before = number > 0 ? mlp.layers[number - 1].activation : Activation::kNone;
    const Matrix<const float> delta = {own.delta, own.count, layer.outputs, mlp.widest};
    const Matrix<float> next = {own.next_delta, own.count, layer.inputs, mlp.widest};
    const Matrix<const float> w = WeightsOf(layer, weights);
    const float* const x = own.activations + layer.input_at;
    next.Fill(
        team,
        [&](int32_t row, int32_t column) {
          Tile sum;
          for (int32_t k = 0; k < layer.outputs; k += Tile::kSize)
            sum.AddProduct(delta.Load(row, k), w.Load(k, column));
          return sum;
        },
        [&](float& element, float sum, int32_t row, int32_t column) {
          element = BackThrough(before, sum, x[row * mlp.activations + column]);
        });
    own.next_delta = own.delta;
    own.delta = next.data;
  }

  ROLLPACK_HOST_DEVICE void Finish(const Team& team, const Rows& own, float* gradient) const {
    team.ForEach(own.count * mlp.inputs(), [&](int32_t i) {
      const int32_t row = i / mlp.inputs();
      const int32_t column = i % mlp.inputs();
      const float x = own.activations[row * mlp.activations + column];
      gradient[i] = own.delta[row * mlp.widest + column] *
                    (mlp.normalizes() ? mlp.NormalizerSlope(weights, column, x) : 1);
    });
  }
};
ROLLPACK_KERNEL(MlpBackward);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_GPU_MLP_H_
