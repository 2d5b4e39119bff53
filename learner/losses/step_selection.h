// Decides which of a batch's steps are trained on, and counts them.
#ifndef ROLLPACK_LEARNER_LOSSES_STEP_SELECTION_H_
#define ROLLPACK_LEARNER_LOSSES_STEP_SELECTION_H_

#include <cstdint>

#include "learner/kernels/arrays.h"

namespace rollpack {

// The numbers of TrainOptions, where captured kernels can read them.
struct BatchLimits {
  int64_t version;
  int64_t oldest_version;
  int64_t max_steps;
  float fraction_done;
};
ROLLPACK_KERNEL(StoreValue<BatchLimits>);

// Each array is [windows, length].
struct SelectSteps {
  const BatchLimits* limits;
  int64_t windows;
  int64_t length;
  const int64_t* versions;
  // Null unless the windows are padded episodes, which are used whole or not at all.
  const bool* valid;
  float* used;      // Receives 1 or 0.
  int64_t* counts;  // Workspace::kStepCounts, which is added to.
  // Receives 0 if every used step is of the current version, and otherwise the batch's step count.
  int32_t* stale_rows;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const BatchLimits limit = *limits;
    const Team::Range own = team.ThreadsPart(windows);
    int64_t real = 0;
    int64_t fresh = 0;
    int64_t lag = 0;
    for (int64_t first = own.begin * length; first < own.end * length; first += length) {
      const bool whole_is_fresh = valid == nullptr || IsFresh(first, limit);
      for (int64_t t = first; t < first + length; ++t) {
        const bool is_real = valid == nullptr || valid[t];
        const bool is_fresh = is_real && whole_is_fresh && versions[t] >= limit.oldest_version;
        used[t] = is_fresh ? 1 : 0;
        real += is_real ? 1 : 0;
        fresh += is_fresh ? 1 : 0;
        lag += is_real ? limit.version - versions[t] : 0;
      }
    }

    const Team::Sums fresh_sums = team.Scan(static_cast<double>(fresh));
    const auto earlier = static_cast<int64_t>(fresh_sums.before);
    int64_t kept = 0;
    bool stale = false;
    for (int64_t first = own.begin * length; first < own.end * length; first += length) {
      const bool episode_fits = earlier + kept < limit.max_steps;
      for (int64_t t = first; t < first + length; ++t) {
        const bool fits = valid != nullptr ? episode_fits : earlier + kept < limit.max_steps;
        if (!fits) used[t] = 0;
        kept += used[t] != 0 ? 1 : 0;
        stale = stale || (used[t] != 0 && versions[t] != limit.version);
      }
    }

    const double totals[] = {team.Total(static_cast<double>(real)), fresh_sums.total,
                             team.Total(static_cast<double>(kept)),
                             team.Total(static_cast<double>(lag))};
    const bool any_stale = team.Total(stale ? 1 : 0) > 0;
    if (!team.is_first_thread()) return;
    ROLLPACK_UNROLL for (int32_t i = 0; i < 4; ++i) counts[i] += static_cast<int64_t>(totals[i]);
    *stale_rows = any_stale ? static_cast<int32_t>(windows * length) : 0;
  }

 private:
  ROLLPACK_HOST_DEVICE bool IsFresh(int64_t first, BatchLimits limit) const {
    for (int64_t t = first; t < first + length; ++t) {
      if (valid[t] && versions[t] < limit.oldest_version) return false;
    }
    return true;
  }
};
ROLLPACK_KERNEL(SelectSteps);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LOSSES_STEP_SELECTION_H_
