// Kernels between a policy's outputs and the actions that the server draws and records.
#ifndef ROLLPACK_LEARNER_LOSSES_ACTION_HEADS_H_
#define ROLLPACK_LEARNER_LOSSES_ACTION_HEADS_H_

#include <cstdint>

#include "learner/losses/distribution.h"

namespace rollpack {

struct DiscreteHead {
  const float* outputs;
  int64_t rows;
  LegalActions legal;
  bool is_greedy;
  float* action_probs;
  // The rest is only for a policy that explores. A row's rate is that of its stream.
  float* sample_probs;
  const float* rates;
  int64_t rate_count;
  const int64_t* streams;  // Null if there is one rate.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(rows, [&](int64_t row) {
      const LegalActions own = legal.InRow(row);
      const int64_t first = row * legal.actions;
      float* const probs = action_probs + first;
      if (is_greedy) {
        const int32_t best = own.Best(outputs + first);
        for (int32_t a = 0; a < own.actions; ++a) probs[a] = a == best ? 1 : 0;
      } else {
        const Softmax fills_probs(outputs + first, own, probs);
      }
      if (sample_probs == nullptr) return;
      // A stream of -1 gets the last rate.
      const int64_t stream = streams == nullptr ? 0 : (streams[row] + rate_count) % rate_count;
      const float uniform = own.Uniform();
      for (int32_t a = 0; a < own.actions; ++a)
        sample_probs[first + a] = own.Explore(a, probs[a], uniform, rates[stream]);
    });
  }
};
ROLLPACK_KERNEL(DiscreteHead);

// Takes recorded continuous actions, and their log densities, to the units of ActionScale.
struct RescaleActions {
  float* actions;    // [steps, width]
  float* log_probs;  // [steps], or null.
  int64_t steps;
  int32_t width;
  const float* centre;  // [width]
  const float* scale;   // [width]
  float log_volume;     // The sum of the scales' logarithms.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(steps, [&](int64_t step) {
      float* const action = actions + step * width;
      for (int32_t i = 0; i < width; ++i) action[i] = (action[i] - centre[i]) / scale[i];
      if (log_probs != nullptr) log_probs[step] += log_volume;
    });
  }
};
ROLLPACK_KERNEL(RescaleActions);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LOSSES_ACTION_HEADS_H_
