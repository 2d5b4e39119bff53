// Picks an action from probabilities.
#ifndef ROLLPACK_SERVICE_DRAW_H_
#define ROLLPACK_SERVICE_DRAW_H_

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

namespace rollpack {

struct Drawn {
  int64_t action = 0;
  float log_prob = 0;
};

// `uniform` is in [0, 1]. Never picks an action of probability 0, however the sum was rounded.
// Empty if the probabilities are negative, not finite, or all 0.
inline std::optional<Drawn> Draw(std::span<const float> probabilities, double uniform) {
  double total = 0;
  for (const float probability : probabilities) {
    if (probability < 0) return std::nullopt;
    total += probability;
  }
  if (!std::isfinite(total) || total == 0) return std::nullopt;
  double left = uniform * total;
  int64_t action = 0;
  for (int64_t i = 0; i < std::ssize(probabilities) && left >= 0; ++i) {
    if (probabilities[i] > 0) action = i;
    left -= probabilities[i];
  }
  return Drawn{action, std::log(static_cast<float>(probabilities[action] / total))};
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_DRAW_H_
