// SAC's keys, and its arithmetic. Actions are in the network's units, from -1 to 1.
#ifndef ROLLPACK_LEARNER_ALGORITHMS_SAC_H_
#define ROLLPACK_LEARNER_ALGORITHMS_SAC_H_

#include <cstdint>

#include "learner/kernels/typed_array.h"
#include "learner/losses/distribution.h"
#include "learner/losses/terms.h"

namespace rollpack {

struct SacSettings {
  int64_t capacity = 1'000'000;
  int64_t min_size = 1000;
  double samples_per_insert = 256;
  int64_t n_step = 1;
  double tau = 0.005;
  double temperature = 1;
  bool tune_temperature = true;
  double target_entropy = -1;
};

// What the kernels of one update share. Each array has a row for each step of the batch.
struct SacBatch {
  // q_loss, q_values, policy_loss, entropy, action_std and temperature.
  static constexpr int32_t kTerms = 6;

  int64_t size;
  Team::Range rows;  // The rows to work on now.
  int64_t features;  // A critic's input is this many features, and then the action.
  int32_t actions;
  // The temperature is `initial_temperature` times a trained factor.
  float initial_temperature;
  const float* log_factor;
  float* terms;

  ROLLPACK_HOST_DEVICE float temperature() const { return initial_temperature * expf(*log_factor); }
  ROLLPACK_HOST_DEVICE float share() const { return 1 / static_cast<float>(size); }
  ROLLPACK_HOST_DEVICE int64_t width() const { return features + actions; }
  template <typename Work>
  ROLLPACK_HOST_DEVICE void ForEachRow(const Team& team, Work work) const {
    team.Split(rows.end - rows.begin, [&](int64_t i) { work(rows.begin + i); });
  }
};

// A standard normal number that depends only on the arguments, by Marsaglia's polar method.
ROLLPACK_HOST_DEVICE float NormalNoise(uint64_t seed, uint64_t index) {
  const auto mix = [](uint64_t bits) {  // SplitMix64.
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  };
  for (uint64_t state = mix(seed) + index;;) {
    state = mix(state + 0x9e3779b97f4a7c15);
    const float x = static_cast<float>(static_cast<int32_t>(state)) * 0x1p-31F;
    const float y = static_cast<float>(static_cast<int32_t>(state >> 32)) * 0x1p-31F;
    const float radius = x * x + y * y;
    if (radius > 0 && radius < 1) return x * sqrtf(-2 * logf(radius) / radius);
  }
}

// Builds the critics' input from features and an action: the recorded one, or one from the policy.
struct BuildCriticInput {
  SacBatch batch;
  TypedArray features;
  float* input;
  const float* recorded;  // Null if the action is drawn.
  // The rest is only for a drawn action.
  const float* outputs = nullptr;  // The policy's means, and then its log standard deviations.
  const uint64_t* seed = nullptr;
  uint64_t first_index = 0;  // Keeps this draw's noise apart from that of the update's other draw.
  float* noise = nullptr;
  float* log_prob = nullptr;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const int32_t actions = batch.actions;
    batch.ForEachRow(team, [&](int64_t row) {
      float* const own = input + row * batch.width();
      features.WithReader([&](auto read) {
        for (int64_t i = 0; i < batch.features; ++i) own[i] = read(row * batch.features + i);
      });
      float* const action = own + batch.features;
      if (recorded != nullptr) {
        for (int32_t i = 0; i < actions; ++i) action[i] = recorded[row * actions + i];
        return;
      }
      log_prob[row] = 0;
      for (int32_t i = 0; i < actions; ++i) {
        const int64_t at = row * actions + i;
        noise[at] = NormalNoise(*seed, first_index + at);
        const float* const mean = outputs + 2 * row * actions + i;
        const SquashedValue drawn = SquashedValue::From(mean[0], mean[actions], noise[at]);
        action[i] = drawn.value;
        log_prob[row] += drawn.log_prob;
      }
    });
  }
};
ROLLPACK_KERNEL(BuildCriticInput);

// Each critic's loss is the mean of (Q(obs, action) - y)^2 / 2. With a' drawn at next_obs,
//   y = reward + discount (min Q_target(next_obs, a') - temperature log pi(a')).
struct SacCriticLoss {
  SacBatch batch;
  const float* reward;
  const float* discount;
  const float* next_log_prob;
  const float* next_q[2];
  const float* q[2];
  float* q_gradient[2];

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const float temperature = batch.temperature();
    Terms<2> sums;
    batch.ForEachRow(team, [&](int64_t row) {
      const float next = Min(next_q[0][row], next_q[1][row]) - temperature * next_log_prob[row];
      const float y = reward[row] + discount[row] * next;
      ROLLPACK_UNROLL for (int32_t k = 0; k < 2; ++k) {
        const float error = q[k][row] - y;
        q_gradient[k][row] = batch.share() * error;
        sums.Add({{error * error / 2, q[k][row] / 2}}, batch.share());
      }
    });
    sums.AddTo(batch.terms, team, SacBatch::kTerms);
  }
};
ROLLPACK_KERNEL(SacCriticLoss);

// The policy's loss is the mean of temperature log pi(a) - min Q(obs, a), with `a` drawn at obs.
// This kernel writes the gradient by the critics' outputs, and SacPolicyGradient the rest.
struct SacPolicyLoss {
  SacBatch batch;
  const float* log_prob;
  const float* q[2];
  float* q_gradient[2];

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const float temperature = batch.temperature();
    Terms<2> sums;
    batch.ForEachRow(team, [&](int64_t row) {
      const bool first_is_lower = q[0][row] <= q[1][row];
      q_gradient[0][row] = first_is_lower ? -batch.share() : 0;
      q_gradient[1][row] = first_is_lower ? 0 : -batch.share();
      sums.Add({{temperature * log_prob[row] - Min(q[0][row], q[1][row]), -log_prob[row]}},
               batch.share());
    });
    sums.AddTo(batch.terms + 2, team, SacBatch::kTerms);
  }
};
ROLLPACK_KERNEL(SacPolicyLoss);

// With u = mean + deviation x noise and a = tanh(u), log pi has the derivative 2a by u, and a
// further -1 by the log standard deviation.
struct SacPolicyGradient {
  SacBatch batch;
  const float* outputs;
  const float* noise;
  const float* input_gradient[2];  // The critics'.
  float* gradient;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const int32_t actions = batch.actions;
    const float entropy_weight = batch.share() * batch.temperature();
    Terms<2> sums;
    batch.ForEachRow(team, [&](int64_t row) {
      for (int32_t i = 0; i < actions; ++i) {
        const int64_t at = 2 * row * actions + i;
        const int64_t input = row * batch.width() + batch.features + i;
        const float own_noise = noise[row * actions + i];
        const float log_std = outputs[at + actions];
        const SquashedValue drawn = SquashedValue::From(outputs[at], log_std, own_noise);
        const float by_action = input_gradient[0][input] + input_gradient[1][input];
        gradient[at] =
            by_action * (1 - drawn.value * drawn.value) + entropy_weight * 2 * drawn.value;
        const bool is_clamped =
            log_std < SquashedValue::kMinLogStd || log_std > SquashedValue::kMaxLogStd;
        gradient[at + actions] =
            is_clamped ? 0 : gradient[at] * drawn.deviation * own_noise - entropy_weight;
        sums.Add({{drawn.deviation, batch.temperature()}},
                 batch.share() / static_cast<float>(actions));
      }
    });
    sums.AddTo(batch.terms + 4, team, SacBatch::kTerms);
  }
};
ROLLPACK_KERNEL(SacPolicyGradient);

// The temperature's loss is log(temperature) (entropy - target_entropy).
struct SacTemperatureGradient {
  int64_t size;
  const float* log_prob;
  float target_entropy;
  float* gradient;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const double entropy = -team.Sum(size, [&](int64_t i) { return log_prob[i]; });
    if (team.is_first_thread())
      *gradient = static_cast<float>(entropy / static_cast<double>(size)) - target_entropy;
  }
};
ROLLPACK_KERNEL(SacTemperatureGradient);

// The gradient of an encoder's features is the sum of what the two critics give them.
struct SumFeatureGradients {
  SacBatch batch;
  const float* input_gradient[2];
  float* gradient;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    batch.ForEachRow(team, [&](int64_t row) {
      for (int64_t i = 0, from = row * batch.width(); i < batch.features; ++i, ++from)
        gradient[row * batch.features + i] = input_gradient[0][from] + input_gradient[1][from];
    });
  }
};
ROLLPACK_KERNEL(SumFeatureGradients);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHMS_SAC_H_
