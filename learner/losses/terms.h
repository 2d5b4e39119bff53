// Sums the losses and metrics of updates on the device.
#ifndef ROLLPACK_LEARNER_LOSSES_TERMS_H_
#define ROLLPACK_LEARNER_LOSSES_TERMS_H_

#include <cstdint>

#include "learner/compute/kernel.h"

namespace rollpack {

// Workspace::kTerms has a row for each team, so that no two teams add to the same value. A kernel
// that adds terms may have no more teams than this.
inline constexpr int64_t kTermRows = 32;

// One thread's share of an update's terms.
template <int32_t kCount>
struct Terms {
  float values[kCount] = {};

  ROLLPACK_HOST_DEVICE void Add(const Terms& other, float weight) {
    ROLLPACK_UNROLL for (int32_t i = 0; i < kCount; ++i) values[i] += weight * other.values[i];
  }

  // Every thread of the team calls this, once its share is complete. `totals` has rows of `width`.
  ROLLPACK_HOST_DEVICE void AddTo(float* totals, const Team& team, int32_t width = kCount) const {
    ROLLPACK_UNROLL for (int32_t i = 0; i < kCount; ++i) {
      const double sum = team.Total(values[i]);
      if (team.rank() == 0) totals[team.index() * width + i] += static_cast<float>(sum);
    }
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LOSSES_TERMS_H_
