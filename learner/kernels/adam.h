// Adam, after clipping the gradient by its norm.
#ifndef ROLLPACK_LEARNER_KERNELS_ADAM_H_
#define ROLLPACK_LEARNER_KERNELS_ADAM_H_

#include <cstdint>

#include "learner/compute/kernel.h"

namespace rollpack {

// The first half of a step. Each team sums the squares of its part of the gradient.
struct MeasureGradient {
  const float* gradient;
  int64_t size;
  double* squares;  // [teams]
  float* step_count;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const Team::Range part = team.TeamsPart(size);
    const float* const own = gradient + part.begin;
    const double sum = team.Sum(part.end - part.begin, [=](int64_t i) { return own[i] * own[i]; });
    if (team.rank() == 0) squares[team.index()] = sum;
    if (team.is_first_thread()) *step_count += 1;
  }
};
ROLLPACK_KERNEL(MeasureGradient);

struct AdamStep {
  static constexpr double kBeta2 = 0.999;
  static constexpr float kEpsilon = 1e-5F;
  static constexpr int32_t kMaxGroups = 8;

  // Neighbouring weights that share their hyperparameters.
  struct Group {
    int64_t offset;
    int64_t size;
    float rate;  // A multiplier of the learning rate.
    float beta1;
  };

  float* weights;
  const float* gradient;
  float* first_moment;
  float* second_moment;
  Group groups[kMaxGroups];
  int32_t group_count;
  const double* squares;  // From MeasureGradient.
  int32_t square_count;
  const float* step_count;
  const float* learning_rate;
  float max_grad_norm;
  float* total_grad_norm;  // The norm, before clipping, is added to this.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const auto norm =
        static_cast<float>(sqrt(team.Sum(square_count, [&](int64_t i) { return squares[i]; })));
    if (team.is_first_thread()) *total_grad_norm += norm;
    const float scale = 1 / Max(norm / max_grad_norm, 1.0F);
    const float second_correction = 1 / BiasOf(static_cast<float>(1 - kBeta2));
    for (int32_t g = 0; g < group_count; ++g) {
      const Group group = groups[g];
      const float step_size = *learning_rate * group.rate / BiasOf(1 - group.beta1);
      team.Split(group.size,
                 [=, w = weights + group.offset, grad = gradient + group.offset,
                  m = first_moment + group.offset, v = second_moment + group.offset](int64_t i) {
                   const float clipped = grad[i] * scale;
                   const float mean = Flush(m[i] + (1 - group.beta1) * (clipped - m[i]));
                   const float square = Flush(static_cast<float>(kBeta2) * v[i] +
                                              static_cast<float>(1 - kBeta2) * clipped * clipped);
                   m[i] = mean;
                   v[i] = square;
                   w[i] -= step_size * mean / (sqrtf(square * second_correction) + kEpsilon);
                 });
    }
  }

 private:
  // 1 - beta^steps, from 1 - beta.
  ROLLPACK_HOST_DEVICE float BiasOf(float decay) const {
    return -expm1f(*step_count * log1pf(-decay));
  }

  // The moments of a dead unit decay into denormal numbers, which are very slow on some CPUs.
  static ROLLPACK_HOST_DEVICE float Flush(float moment) {
    return fabsf(moment) < 1e-30F ? 0 : moment;
  }
};
ROLLPACK_KERNEL(AdamStep);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_ADAM_H_
