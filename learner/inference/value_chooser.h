// Turns a policy's outputs into continuous or composite actions, on the host.
#ifndef ROLLPACK_LEARNER_INFERENCE_VALUE_CHOOSER_H_
#define ROLLPACK_LEARNER_INFERENCE_VALUE_CHOOSER_H_

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "learner/inference/module_policy.h"
#include "learner/losses/distribution.h"
#include "learner/network/action_scale.h"

namespace rollpack {

// Single-threaded.
class ValueChooser {
 public:
  explicit ValueChooser(const PolicyOptions& options);

  // Fills in the reply, in the environment's units. Its arrays are valid until the next call. The
  // server draws from a plain Gaussian, and all other actions are drawn here. `masks` may be null.
  void Fill(int64_t rows, const float* outputs, const bool* masks, Policy::Reply& reply);

 private:
  void FillGaussians(int64_t rows, const float* outputs, Policy::Reply& reply);
  // Each writes one action in the network's units, and returns its log-probability.
  float ChooseSquashed(const float* outputs, bool at_random, float* action);
  float ChooseValues(const float* outputs, const bool* mask, float* action);
  float Noise() { return deterministic_ ? 0 : normal_(random_); }

  const Model::Head head_;
  const bool deterministic_;
  const bool starts_at_random_;
  const uint64_t seed_;
  const ActionScale scale_;
  const std::vector<int32_t> choices_;
  const ActionValues layout_;
  const int64_t mask_size_;
  float log_volume_ = 0;  // The sum of the scales' logarithms.
  bool is_seeded_ = false;
  std::mt19937_64 random_;
  std::normal_distribution<float> normal_;
  std::vector<float> values_;  // Or the Gaussians' means.
  std::vector<float> log_stds_;
  std::vector<float> log_probs_;
  std::vector<float> probs_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_INFERENCE_VALUE_CHOOSER_H_
