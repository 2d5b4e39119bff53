// PPO's keys, and its arithmetic.
#ifndef ROLLPACK_LEARNER_ALGORITHMS_PPO_H_
#define ROLLPACK_LEARNER_ALGORITHMS_PPO_H_

#include <cstdint>

#include "learner/losses/distribution.h"
#include "learner/losses/step_selection.h"
#include "learner/losses/terms.h"

namespace rollpack {

struct PpoSettings {
  double clip = 0.2;
  double lambda = 0.95;
  double entropy_weight = 0.01;
  double final_entropy = 1;
  double value_weight = 0.5;
  double target_kl = 0;  // 0 is no limit.
  double initial_std = 1;
  bool normalize_obs = false;
  bool normalize_rewards = false;
};

// V-trace's ratio for each step: min(1, policy / behaviour). It is exactly 1 if the policy has not
// changed since it acted, and then the policy's outputs are not needed.
struct PpoRatios {
  Team::Range steps;
  const int32_t* stale_rows;  // As SelectSteps gives it. Null if the policy has always changed.
  const float* used;
  TakenActions actions;
  const float* behaviour_log_prob;
  const float* outputs;
  float* scratch;  // As large as `outputs`.
  float* ratio;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const bool changed = stale_rows == nullptr || *stale_rows > 0;
    team.Split(steps.end - steps.begin, [&](int64_t i) {
      const int64_t step = steps.begin + i;
      ratio[step] = 1;
      if (!changed || used[step] == 0) return;
      const int64_t row = step * actions.outputs();
      const float log_prob = actions.LogProb(step, outputs + row, scratch + row);
      ratio[step] = expf(Min(log_prob - behaviour_log_prob[step], 0.0F));
    });
  }
};
ROLLPACK_KERNEL(PpoRatios);

// PPO's loss is the mean, over the steps of a minibatch, of
//   -min(r A, clip(r) A) - entropy_weight H + value_weight (V - target)^2 / 2,
// where r is policy / behaviour, and A is the advantage. Each network's part is a kernel of its
// own, so that the two networks can train at the same time.
struct PpoMinibatch {
  static constexpr int32_t kTerms = 5;

  int64_t size;
  const int32_t* steps;  // For each row, its step in the batch, or -1 if the row does not count.
  Team::Range rows;      // The rows to differentiate now.
  float* terms;          // policy_loss, entropy, approx_kl, clip_fraction and value_loss.

  // Calls `work(row, step, share)`, where `share` is a step's weight in the mean.
  template <typename Work>
  ROLLPACK_HOST_DEVICE void ForEachRow(const Team& team, Work work) const {
    int32_t counted = 0;
    for (int64_t row = team.rank(); row < size; row += team.size())
      counted += steps[row] < 0 ? 0 : 1;
    const auto share = static_cast<float>(1 / Max(team.Total(counted), 1.0));
    team.Split(rows.end - rows.begin,
               [&](int64_t i) { work(rows.begin + i, steps[rows.begin + i], share); });
  }
};

struct PpoPolicyLoss {
  PpoMinibatch minibatch;
  float clip;
  float entropy_weight;
  // For each step of the batch.
  TakenActions actions;
  const float* behaviour_log_prob;
  const float* advantage;
  // For each row of the minibatch.
  const float* outputs;
  float* gradient;
  // Over the run, the entropy's weight moves linearly to this fraction of itself.
  float final_entropy = 1;
  const BatchLimits* limits = nullptr;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const float done = limits == nullptr ? 0 : limits->fraction_done;
    const float bonus = entropy_weight * (1 - done * (1 - final_entropy));
    const int32_t width = actions.outputs();
    Terms<4> sums;
    minibatch.ForEachRow(team, [&](int64_t row, int32_t step, float share) {
      if (step < 0) {
        for (int32_t i = 0; i < width; ++i) gradient[row * width + i] = 0;
        return;
      }
      actions.Differentiate(
          step, outputs + row * width, gradient + row * width, [&](ActionScore score) {
            const float log_ratio = score.log_prob - behaviour_log_prob[step];
            const float ratio = expf(log_ratio);
            const float clipped = Clamp(ratio, 1 - clip, 1 + clip);
            const float gain = ratio * advantage[step];
            const float clipped_gain = clipped * advantage[step];
            sums.Add({{-Min(gain, clipped_gain), score.entropy, ratio - 1 - log_ratio,
                       static_cast<float>(ratio != clipped)}},
                     share);
            return ActionScore{clipped_gain < gain ? 0 : -share * gain, -share * bonus};
          });
    });
    sums.AddTo(minibatch.terms, team, PpoMinibatch::kTerms);
  }
};
ROLLPACK_KERNEL(PpoPolicyLoss);

struct PpoValueLoss {
  PpoMinibatch minibatch;
  float value_weight;
  const float* value_target;  // For each step of the batch.
  // For each row of the minibatch.
  const float* value;
  float* gradient;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    Terms<1> sum;
    minibatch.ForEachRow(team, [&](int64_t row, int32_t step, float share) {
      const float error = step < 0 ? 0 : value[row] - value_target[step];
      sum.Add({{error * error / 2}}, share);
      gradient[row] = share * value_weight * error;
    });
    sum.AddTo(minibatch.terms + PpoMinibatch::kTerms - 1, team, PpoMinibatch::kTerms);
  }
};
ROLLPACK_KERNEL(PpoValueLoss);

// Adds a batch's explained variance, 1 - Var(target - V) / Var(target), to `terms`. If the policy
// has real values, also adds the mean of their standard deviations.
struct DescribePpoBatch {
  int64_t steps;
  const float* used;
  const float* value;
  const float* value_target;
  ActionValues layout;
  const float* log_std;  // Null if no value is real.
  float* terms;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const double count = Max(team.Sum(steps, [&](int64_t i) { return used[i]; }), 1.0);
    const auto variance = [&](auto term) {
      const auto own = [&](int64_t i) { return used[i] != 0 ? double{term(i)} : 0; };
      const double mean = team.Sum(steps, own) / count;
      return team.Sum(steps, [&](int64_t i) { return own(i) * own(i); }) / count - mean * mean;
    };
    const double of_targets = variance([&](int64_t i) { return value_target[i]; });
    const double of_errors = variance([&](int64_t i) { return value_target[i] - value[i]; });
    if (!team.is_first_thread()) return;
    terms[0] += of_targets > 1e-12 ? static_cast<float>(1 - of_errors / of_targets) : 0;
    if (log_std == nullptr) return;
    float total = 0;
    float reals = 0;
    const auto add = [&](int32_t /*value*/, int32_t at) {
      total += expf(log_std[at]);
      ++reals;
    };
    layout.ForEach(nullptr, add, [](int32_t /*value*/, int32_t /*at*/, LegalActions /*legal*/) {});
    terms[1] += total / reals;
  }
};
ROLLPACK_KERNEL(DescribePpoBatch);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHMS_PPO_H_
