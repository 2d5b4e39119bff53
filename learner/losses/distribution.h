// Action distributions over one row of a policy's outputs, and their derivatives.
#ifndef ROLLPACK_LEARNER_LOSSES_DISTRIBUTION_H_
#define ROLLPACK_LEARNER_LOSSES_DISTRIBUTION_H_

#include <cstdint>

#include "learner/compute/kernel.h"

namespace rollpack {

inline constexpr float kLogRootOfTwoPi = 0.918938533F;

// One row of action_mask.
struct LegalActions {
  const bool* mask;  // Null if every action is legal.
  int32_t actions;

  // The actions of row `row`, where `mask` is the first row's.
  ROLLPACK_HOST_DEVICE LegalActions InRow(int64_t row) const {
    return {mask == nullptr ? nullptr : mask + row * actions, actions};
  }
  ROLLPACK_HOST_DEVICE bool Has(int32_t action) const { return mask == nullptr || mask[action]; }

  // An illegal action's value is replaced. Minus infinity would make 0 * log 0 a NaN.
  ROLLPACK_HOST_DEVICE float Value(const float* values, int32_t action) const {
    return Has(action) ? values[action] : -1e30F;
  }

  // The first action with the highest value.
  ROLLPACK_HOST_DEVICE int32_t Best(const float* values) const {
    int32_t best = 0;
    for (int32_t a = 1; a < actions; ++a) best = Value(values, a) > Value(values, best) ? a : best;
    return best;
  }

  // The probability of each legal action under the uniform distribution.
  ROLLPACK_HOST_DEVICE float Uniform() const {
    int32_t legal = 0;
    for (int32_t a = 0; a < actions; ++a) legal += Has(a) ? 1 : 0;
    return 1 / static_cast<float>(Max(legal, 1));
  }

  // (1 - epsilon) * probability + epsilon * uniform, for one action.
  ROLLPACK_HOST_DEVICE float Explore(int32_t action, float probability, float uniform,
                                     float epsilon) const {
    return probability + epsilon * ((Has(action) ? uniform : 0) - probability);
  }
};

// A softmax in which illegal actions have a probability of exactly 0.
class Softmax {
 public:
  // Writes each action's probability to `probs`.
  ROLLPACK_HOST_DEVICE Softmax(const float* logits, LegalActions legal, float* probs)
      : logits_(logits), legal_(legal), probs_(probs), highest_(legal.Value(logits, 0)) {
    for (int32_t a = 1; a < legal.actions; ++a) highest_ = Max(highest_, legal.Value(logits, a));
    for (int32_t a = 0; a < legal.actions; ++a) {
      probs[a] = legal.Has(a) ? expf(logits[a] - highest_) : 0;
      sum_ += probs[a];
    }
    sum_ = Max(sum_, 1.0F);  // Only a row with no legal action, such as padding, has a lower sum.
    const float scale = 1 / sum_;
    for (int32_t a = 0; a < legal.actions; ++a) probs[a] *= scale;
  }

  // The methods below need this value, which acting does without.
  ROLLPACK_HOST_DEVICE float LogNormalizer() const { return logf(sum_); }

  ROLLPACK_HOST_DEVICE float LogProb(int32_t action, float log_normalizer) const {
    return legal_.Value(logits_, action) - highest_ - log_normalizer;
  }

  ROLLPACK_HOST_DEVICE float Entropy(float log_normalizer) const {
    float entropy = 0;
    for (int32_t a = 0; a < legal_.actions; ++a) entropy -= probs_[a] * LogProb(a, log_normalizer);
    return entropy;
  }

 private:
  const float* logits_;
  LegalActions legal_;
  const float* probs_;
  float highest_;
  float sum_ = 0;
};

// How likely a policy finds the action that was taken, and the policy's entropy. The same struct
// holds a loss's derivatives by these two.
struct ActionScore {
  float log_prob;
  float entropy;
};

// One real value of an action, under a Gaussian.
struct GaussianValue {
  float value;
  float mean;
  float log_std;

  ROLLPACK_HOST_DEVICE float z() const { return (value - mean) * expf(-log_std); }
  ROLLPACK_HOST_DEVICE void AddTo(ActionScore& score) const {
    score.log_prob -= z() * z() / 2 + log_std + kLogRootOfTwoPi;
    score.entropy += 0.5F + log_std + kLogRootOfTwoPi;
  }
};

// The values of a continuous or a composite action, and their places in a row of a policy's
// outputs. The row has each discrete value's logits and each real value's mean, in the action's
// order. If any value is real, as many log standard deviations follow.
struct ActionValues {
  int32_t size = 0;
  const int32_t* choices = nullptr;  // As EnvSpec::choices. Null if every value is real.
  int32_t width = size;              // The number of logits and means.
  bool has_reals = true;

  template <typename EnvSpec>
  static ActionValues For(const EnvSpec& env, const int32_t* choices) {
    ActionValues values = {static_cast<int32_t>(env.actions)};
    if (!env.is_composite()) return values;
    int32_t reals = 0;
    for (const int64_t count : env.choices) reals += count == 0 ? 1 : 0;
    return {values.size, choices, static_cast<int32_t>(env.mask_size()) + reals, reals > 0};
  }

  ROLLPACK_HOST_DEVICE int32_t outputs() const { return (has_reals ? 2 : 1) * width; }

  // Calls `real(value, output)` or `discrete(value, output, legal)` for each value in turn, where
  // `output` is the place of the mean or of the first logit. `mask` is one row's, and may be null.
  template <typename Real, typename Discrete>
  ROLLPACK_HOST_DEVICE void ForEach(const bool* mask, Real real, Discrete discrete) const {
    for (int32_t value = 0, output = 0; value < size; ++value) {
      const int32_t count = choices == nullptr ? 0 : choices[value];
      count == 0 ? real(value, output) : discrete(value, output, LegalActions{mask, count});
      output += Max(count, 1);
      if (mask != nullptr) mask += count;
    }
  }
};

// The actions of a batch's steps. The values of one action are independent.
struct TakenActions {
  const int64_t* choices;  // For discrete actions, and otherwise null.
  LegalActions legal;
  const float* values;  // For other actions.
  ActionValues layout = {legal.actions};

  ROLLPACK_HOST_DEVICE int32_t outputs() const {
    return choices != nullptr ? legal.actions : layout.outputs();
  }

  // Scores the action of `step`, under one row of outputs. `loss` maps the score to the loss's
  // derivatives by it, and `gradient` receives the derivatives by the outputs.
  template <typename Loss>
  ROLLPACK_HOST_DEVICE void Differentiate(int64_t step, const float* outputs, float* gradient,
                                          Loss loss) const {
    if (choices != nullptr) {
      return DifferentiateChoice(static_cast<int32_t>(choices[step]), legal.InRow(step), outputs,
                                 gradient, loss);
    }
    const ActionScore slope = loss(ScoreValues(step, outputs, gradient));
    const float* const taken = values + step * layout.size;
    for (int32_t i = layout.width; i < layout.outputs(); ++i) gradient[i] = 0;
    layout.ForEach(
        legal.InRow(step).mask,
        [&](int32_t i, int32_t at) {
          const float precision = expf(-outputs[layout.width + at]);
          const float z = (taken[i] - outputs[at]) * precision;
          gradient[at] = slope.log_prob * z * precision;
          gradient[layout.width + at] = slope.log_prob * (z * z - 1) + slope.entropy;
        },
        [&](int32_t i, int32_t at, LegalActions own) {
          DifferentiateChoice(static_cast<int32_t>(taken[i]), own, outputs + at, gradient + at,
                              [&](ActionScore /*score*/) { return slope; });
        });
  }

  // `scratch` has room for one row of outputs.
  ROLLPACK_HOST_DEVICE float LogProb(int64_t step, const float* outputs, float* scratch) const {
    if (choices == nullptr) return ScoreValues(step, outputs, scratch).log_prob;
    const Softmax softmax(outputs, legal.InRow(step), scratch);
    return softmax.LogProb(static_cast<int32_t>(choices[step]), softmax.LogNormalizer());
  }

 private:
  template <typename Loss>
  static ROLLPACK_HOST_DEVICE void DifferentiateChoice(int32_t taken, LegalActions own,
                                                       const float* logits, float* gradient,
                                                       Loss loss) {
    const Softmax softmax(logits, own, /*probs=*/gradient);
    const float normalizer = softmax.LogNormalizer();
    const float entropy = softmax.Entropy(normalizer);
    const ActionScore slope = loss(ActionScore{softmax.LogProb(taken, normalizer), entropy});
    for (int32_t a = 0; a < own.actions; ++a) {
      const float p = gradient[a];
      gradient[a] = slope.log_prob * (static_cast<float>(a == taken) - p) -
                    slope.entropy * p * (softmax.LogProb(a, normalizer) + entropy);
    }
  }

  ROLLPACK_HOST_DEVICE ActionScore ScoreValues(int64_t step, const float* outputs,
                                               float* scratch) const {
    const float* const taken = values + step * layout.size;
    ActionScore score = {0, 0};
    layout.ForEach(
        legal.InRow(step).mask,
        [&](int32_t i, int32_t at) {
          GaussianValue{taken[i], outputs[at], outputs[layout.width + at]}.AddTo(score);
        },
        [&](int32_t i, int32_t at, LegalActions own) {
          const Softmax softmax(outputs + at, own, scratch + at);
          const float normalizer = softmax.LogNormalizer();
          score.log_prob += softmax.LogProb(static_cast<int32_t>(taken[i]), normalizer);
          score.entropy += softmax.Entropy(normalizer);
        });
    return score;
  }
};

// One value of SAC's action: tanh(mean + deviation x noise).
struct SquashedValue {
  static constexpr float kMinLogStd = -20;
  static constexpr float kMaxLogStd = 2;

  float deviation;
  float value;
  float log_prob;

  // `log_std` is the network's output, which is clamped here.
  static ROLLPACK_HOST_DEVICE SquashedValue From(float mean, float log_std, float noise) {
    constexpr float kLogTwo = 0.693147181F;
    log_std = Clamp(log_std, kMinLogStd, kMaxLogStd);
    const float deviation = expf(log_std);
    const float u = mean + deviation * noise;
    const float decay = expf(-2 * fabsf(u));
    const float size = (1 - decay) / (1 + decay);
    // log(1 - tanh(u)^2), in a form that stays finite where tanh rounds to 1.
    const float log_slope = 2 * (kLogTwo - fabsf(u) - log1pf(decay));
    return {deviation, u < 0 ? -size : size,
            -noise * noise / 2 - log_std - kLogRootOfTwoPi - log_slope};
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LOSSES_DISTRIBUTION_H_
