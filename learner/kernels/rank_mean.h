// What comes just before and just after the all-reduce of the flat gradient.
//
// A user's network may have buffers, such as BatchNorm's statistics, which each rank's forward pass
// changes in its own way. A buffer has no gradient, so its change travels in the gradient's place.
#ifndef ROLLPACK_LEARNER_KERNELS_RANK_MEAN_H_
#define ROLLPACK_LEARNER_KERNELS_RANK_MEAN_H_

#include <cstdint>

#include "learner/compute/kernel.h"

namespace rollpack {

// Each array is laid out like the flat gradient.
struct NetworkBuffers {
  const bool* is_buffer;  // Null if the networks have no buffers.
  const float* before;    // The weights, as they were before the update's forward pass.
  float* weights;
};

struct PackBufferChanges {
  NetworkBuffers buffers;
  float* gradient;
  int64_t size;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(size, [&](int64_t i) {
      // A constant may be infinite, as in a mask.
      if (buffers.is_buffer[i])
        gradient[i] =
            buffers.weights[i] == buffers.before[i] ? 0 : buffers.weights[i] - buffers.before[i];
    });
  }
};
ROLLPACK_KERNEL(PackBufferChanges);

// Turns the sum over the ranks into a mean, and gives each buffer its mean change.
struct DivideGradient {
  NetworkBuffers buffers;
  float* gradient;
  int64_t size;
  const float* contributors;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const float by = *contributors;
    if (buffers.is_buffer == nullptr)
      return team.Split(size, [to = gradient, by](int64_t i) { to[i] /= by; });
    team.Split(size, [&](int64_t i) {
      const float mean = gradient[i] / by;
      if (buffers.is_buffer[i]) buffers.weights[i] = buffers.before[i] + mean;
      gradient[i] = buffers.is_buffer[i] ? 0 : mean;
    });
  }
};
ROLLPACK_KERNEL(DivideGradient);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_RANK_MEAN_H_
