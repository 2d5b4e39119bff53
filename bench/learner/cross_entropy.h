// The loss of the benchmark's training step.
#ifndef ROLLPACK_BENCH_LEARNER_CROSS_ENTROPY_H_
#define ROLLPACK_BENCH_LEARNER_CROSS_ENTROPY_H_

#include <cstdint>

#include "learner/losses/distribution.h"

namespace rollpack {

// The gradient of the mean of -log softmax(logits)[label].
struct CrossEntropy {
  int64_t rows;
  TakenActions labels;
  const float* logits;
  float* gradient;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const ActionScore slope = {-1 / static_cast<float>(rows), 0};
    team.Split(rows, [&](int64_t row) {
      const int64_t first = row * labels.outputs();
      labels.Differentiate(row, logits + first, gradient + first,
                           [&](ActionScore /*score*/) { return slope; });
    });
  }
};
ROLLPACK_KERNEL(CrossEntropy);

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_LEARNER_CROSS_ENTROPY_H_
