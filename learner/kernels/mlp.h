// A multilayer perceptron's shape, and the arithmetic at its two ends, for the CPU and the GPU.
#ifndef ROLLPACK_LEARNER_KERNELS_MLP_H_
#define ROLLPACK_LEARNER_KERNELS_MLP_H_

#include <cstdint>

#include "learner/kernels/normalizer.h"

namespace rollpack {

enum class Activation : uint8_t { kNone, kTanh, kRelu };

// An optional normalizer, dense layers, and an optional last layer without a matrix. Offsets are
// positions in the model's flat weights, and in its gradient.
struct Mlp {
  static constexpr int32_t kMaxLayers = 16;
  static constexpr int64_t kAbsent = -1;

  struct Dense {
    int32_t inputs;
    int32_t outputs;
    int64_t weight;  // The offset of [outputs, inputs].
    int64_t bias;
    // Where this layer's input, and its output, start among the activations of one row.
    int64_t input_at;
    int64_t output_at;
    Activation activation;
  };
  enum class Tail : uint8_t { kNone, kDuelling, kGaussian };

  Dense layers[kMaxLayers] = {};
  int32_t depth = 0;
  int64_t mean = kAbsent;
  int64_t variance = kAbsent;
  Tail tail = Tail::kNone;
  int64_t log_std = kAbsent;
  int32_t outputs = 0;  // After the tail.
  // The room for one row's input and all its layers' outputs. Each starts at a multiple of 4.
  int64_t activations = 0;
  int32_t widest = 0;  // The largest input or output of a layer, rounded up to a multiple of 4.
  // The range of the flat gradient that belongs to these layers.
  int64_t gradient_begin = 0;
  int64_t gradient_end = 0;

  ROLLPACK_HOST_DEVICE int32_t inputs() const { return layers[0].inputs; }
  ROLLPACK_HOST_DEVICE const Dense& last() const { return layers[depth - 1]; }
  ROLLPACK_HOST_DEVICE bool normalizes() const { return mean != kAbsent; }

  ROLLPACK_HOST_DEVICE float Normalize(const float* weights, int32_t column, float value) const {
    return ScaleByDeviation(value - weights[mean + column], weights[variance + column]);
  }
  // The derivative of Normalize, from its result.
  ROLLPACK_HOST_DEVICE float NormalizerSlope(const float* weights, int32_t column,
                                             float normalized) const {
    return fabsf(normalized) < 10 ? 1 / sqrtf(weights[variance + column] + 1e-8F) : 0;
  }

  // Writes one row of outputs from the last dense layer's values, which lie `stride` apart.
  ROLLPACK_HOST_DEVICE void ApplyTail(const float* weights, const float* values, int64_t stride,
                                      float* row) const {
    const int32_t width = last().outputs;
    if (tail == Tail::kDuelling) {  // Q = V + A - mean(A), where V comes first.
      float sum = 0;
      for (int32_t i = 1; i < width; ++i) sum += values[i * stride];
      const float base = values[0] - sum / static_cast<float>(outputs);
      for (int32_t i = 0; i < outputs; ++i) row[i] = base + values[(i + 1) * stride];
      return;
    }
    for (int32_t i = 0; i < width; ++i) row[i] = values[i * stride];
    for (int32_t i = width; i < outputs; ++i) row[i] = weights[log_std + i - width];
  }

  // The reverse of ApplyTail: from one row of the outputs' gradient to that of the dense values.
  ROLLPACK_HOST_DEVICE void BackThroughTail(const float* row, float* values, int64_t stride) const {
    const int32_t width = last().outputs;
    if (tail == Tail::kDuelling) {
      float sum = 0;
      for (int32_t i = 0; i < outputs; ++i) sum += row[i];
      values[0] = sum;
      const float mean_gradient = sum / static_cast<float>(outputs);
      for (int32_t i = 1; i < width; ++i) values[i * stride] = row[i - 1] - mean_gradient;
      return;
    }
    for (int32_t i = 0; i < width; ++i) values[i * stride] = row[i];
  }
};

// The functions below take a float, or a SIMD vector of floats. NaN stays NaN. They are always
// inlined, because instruction sets pass a vector in different ways.

// tanh is a minimax rational function on [-9, 9], whose relative error is under 1e-6.
template <typename T>
[[gnu::always_inline]] ROLLPACK_HOST_DEVICE T Activate(Activation activation, T x) {
  const T zero = {};
  if (activation == Activation::kNone) return x;
  if (activation == Activation::kRelu) return x < zero ? zero : x;
  const T limit = zero + 9.0F;
  x = limit < x ? limit : x;
  x = -limit > x ? -limit : x;
  const T s = x * x;
  const T above = ((1.047630620e-5F * s + 2.861040577e-3F) * s + 1.284146098e-1F) * s + 1.0F;
  const T below =
      (((2.160310166e-7F * s + 2.260535625e-4F) * s + 2.344594363e-2F) * s + 4.617460188e-1F) * s +
      1.0F;
  return x * above / below;
}

// Takes a gradient back through the activation whose result was `y`.
template <typename T>
[[gnu::always_inline]] ROLLPACK_HOST_DEVICE T BackThrough(Activation activation, T gradient, T y) {
  const T zero = {};
  if (activation == Activation::kNone) return gradient;
  if (activation == Activation::kRelu) return y > zero ? gradient : zero;
  return gradient * (1.0F - y * y);
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_MLP_H_
