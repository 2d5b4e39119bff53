// Picks an action from a distribution.
#ifndef ROLLPACK_SERVICE_INFERENCE_DRAW_H_
#define ROLLPACK_SERVICE_INFERENCE_DRAW_H_

#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <span>

namespace rollpack {

struct SampledAction {
  int64_t action = 0;
  float log_prob = 0;
};

// `uniform` is in [0, 1]. Never picks an action of probability 0, however the sum was rounded.
// Empty if the probabilities are negative, not finite, or all 0.
inline std::optional<SampledAction> Draw(std::span<const float> probabilities, double uniform) {
  double total = 0;
  for (const float probability : probabilities) {
    if (probability < 0) return std::nullopt;
    total += probability;
  }
  if (!std::isfinite(total) || total == 0) return std::nullopt;
  // The loop has no branch that depends on the draw, since no processor could predict it.
  double left = uniform * total;
  int64_t action = 0;
  for (int64_t i = 0; i < std::ssize(probabilities); ++i) {
    action +=
        (i - action) * static_cast<int64_t>(left >= 0) * static_cast<int64_t>(probabilities[i] > 0);
    left -= probabilities[i];
  }
  return SampledAction{action, std::log(static_cast<float>(probabilities[action] / total))};
}

// Samples `action` from independent Gaussians, and returns its log-density. Empty if the
// log-density is not finite.
template <typename Noise>
std::optional<float> DrawGaussian(std::span<const float> mean, std::span<const float> log_std,
                                  Noise standard_normal, std::span<float> action) {
  const double log_root_of_two_pi = std::log(2 * std::numbers::pi) / 2;
  double log_prob = 0;
  for (size_t i = 0; i < action.size(); ++i) {
    const double deviation = std::exp(log_std[i]);
    action[i] = static_cast<float>(mean[i] + deviation * standard_normal());
    // Uses the action as rounded to float32, because that is the value that the learner trains on.
    const double z = (action[i] - mean[i]) / deviation;
    log_prob -= z * z / 2 + log_std[i] + log_root_of_two_pi;
  }
  if (!std::isfinite(log_prob)) return std::nullopt;
  return static_cast<float>(log_prob);
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_INFERENCE_DRAW_H_
