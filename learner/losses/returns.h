// Value targets and advantages along rollouts.
#ifndef ROLLPACK_LEARNER_LOSSES_RETURNS_H_
#define ROLLPACK_LEARNER_LOSSES_RETURNS_H_

#include <cstdint>

#include "learner/kernels/normalizer.h"

namespace rollpack {

// Each array is [count, length].
struct Rollouts {
  int64_t count;
  int64_t length;
  const float* used;  // 1 or 0. Where it is 0, the other arrays' values are ignored.
  const float* reward;
  const bool* terminated;
  const bool* truncated;
  // For two-player games, and otherwise null.
  const uint8_t* player = nullptr;
  const uint8_t* next_player = nullptr;

  ROLLPACK_HOST_DEVICE bool EndsEpisode(int64_t step) const {
    return terminated[step] || truncated[step];
  }
  // -1 where the next state's value is the opponent's, and 1 elsewhere.
  ROLLPACK_HOST_DEVICE float Sign(int64_t step) const {
    return player != nullptr && player[step] != next_player[step] ? -1 : 1;
  }
};

// Lists the steps whose next observation needs a value of its own. For every other step, either the
// episode has terminated, or the next observation is that of the following step.
struct ListBootstrapSteps {
  Rollouts rollouts;
  int32_t* steps;      // Receives the list.
  int32_t* count;      // Receives its length.
  int32_t* positions;  // For each step, receives its position in the list, or -1.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const Team::Range own = team.ThreadsPart(rollouts.count);
    const int64_t length = rollouts.length;
    const auto for_each_step = [&](auto visit) {
      for (int64_t first = own.begin * length; first < own.end * length; first += length) {
        for (int64_t t = first; t < first + length; ++t) {
          const bool breaks =
              t == first + length - 1 || rollouts.truncated[t] || rollouts.used[t + 1] == 0;
          visit(t, breaks && rollouts.used[t] != 0 && !rollouts.terminated[t]);
        }
      }
    };
    int32_t found = 0;
    for_each_step([&](int64_t /*step*/, bool listed) { found += listed ? 1 : 0; });
    const Team::Sums sums = team.Scan(found);
    auto next = static_cast<int32_t>(sums.before);
    for_each_step([&](int64_t step, bool listed) {
      positions[step] = listed ? next : -1;
      if (listed) steps[next++] = static_cast<int32_t>(step);
    });
    if (team.is_first_thread()) *count = static_cast<int32_t>(sums.total);
  }
};
ROLLPACK_KERNEL(ListBootstrapSteps);

// V-trace with both ratios clipped at 1, and traces decayed by `lambda`. On-policy it equals
// GAE(lambda). A trace ends with its episode. A truncated episode bootstraps from its final
// observation, and a terminated episode does not. Both results are 0 at unused steps.
struct VTrace {
  Rollouts rollouts;
  float gamma;
  float lambda;
  const float* value;  // V(obs)
  const float* ratio;  // min(1, policy / behaviour), for the action taken.
  // V(next_obs) of the steps that ListBootstrapSteps has listed, and each step's position there.
  const float* bootstrap_value;
  const int32_t* bootstrap_position;
  float* value_target;
  float* advantage;

  // With error[t] = reward[t] + gamma V(next_obs[t]) - V(obs[t]):
  //   advantage[t] = error[t] + gamma lambda correction[t + 1]
  //   correction[t] = value_target[t] - V(obs[t]) = ratio[t] advantage[t]
  // The advantage omits this step's ratio, because PPO's clipped objective applies its own.
  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(rollouts.count, [&](int64_t rollout) {
      const int64_t first = rollout * rollouts.length;
      float correction = 0;
      for (int64_t t = first + rollouts.length - 1; t >= first; --t) {
        if (rollouts.used[t] == 0) {
          advantage[t] = value_target[t] = correction = 0;
          continue;
        }
        const float later = NextValue(t) + (rollouts.EndsEpisode(t) ? 0 : lambda * correction);
        advantage[t] = rollouts.reward[t] + gamma * rollouts.Sign(t) * later - value[t];
        correction = ratio[t] * advantage[t];
        value_target[t] = value[t] + correction;
      }
    });
  }

 private:
  ROLLPACK_HOST_DEVICE float NextValue(int64_t step) const {
    if (rollouts.terminated[step]) return 0;
    const int32_t position = bootstrap_position[step];
    return position < 0 ? value[step + 1] : bootstrap_value[position];
  }
};
ROLLPACK_KERNEL(VTrace);

// Brings the used values to mean 0 and standard deviation 1. The others must be 0, and stay 0.
struct Standardize {
  float* values;
  const float* used;
  int64_t size;
  const double* sums;  // From SumMoments, without an origin.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const double count = Max(sums[0], 1.0);
    const double mean = sums[1] / count;
    const double deviation = sqrt(Max(sums[2] / count - mean * mean, 0.0));
    team.Split(size, [*this, centre = static_cast<float>(mean),
                      scale = static_cast<float>(1 / (deviation + 1e-8))](int64_t i) {
      values[i] = (values[i] - centre) * used[i] * scale;
    });
  }
};
ROLLPACK_KERNEL(Standardize);

// For each step, the discounted sum of the rewards up to it, within its rollout and episode.
struct RunningReturn {
  Rollouts rollouts;
  float gamma;
  float* sums;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(rollouts.count, [&](int64_t rollout) {
      float carried = 0;
      for (int64_t t = rollout * rollouts.length; t < (rollout + 1) * rollouts.length; ++t) {
        sums[t] = carried + (rollouts.used[t] == 0 ? 0 : rollouts.reward[t]);
        carried = rollouts.EndsEpisode(t) ? 0 : gamma * sums[t];
      }
    });
  }
};
ROLLPACK_KERNEL(RunningReturn);

// Divides by the returns' deviation. Returns with a large offset vary little, and would all be
// clipped to one value, so the divisor is at least a fifth of their mean.
struct ScaleRewards {
  float* rewards;
  int64_t size;
  const float* mean;
  const float* variance;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const float by = Max(*variance, *mean * *mean / 25);
    team.Split(size, [to = rewards, by](int64_t i) { to[i] = ScaleByDeviation(to[i], by); });
  }
};
ROLLPACK_KERNEL(ScaleRewards);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LOSSES_RETURNS_H_
