#include "learner/inference/value_chooser.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "learner/config/seeds.h"

namespace rollpack {

ValueChooser::ValueChooser(const PolicyOptions& options)
    : head_(options.model.head),
      deterministic_(options.deterministic),
      starts_at_random_(options.starts_at_random),
      seed_(options.seed),
      scale_(ActionScale::For(options.model, options.env)),
      choices_(options.env.choices.begin(), options.env.choices.end()),
      layout_(ActionValues::For(options.env, choices_.data())),
      mask_size_(options.env.mask_size()),
      random_(seed_),
      probs_(layout_.width) {
  for (const float scale : scale_.scale) log_volume_ += std::log(scale);
}

void ValueChooser::Fill(int64_t rows, const float* outputs, const bool* masks,
                        Policy::Reply& reply) {
  values_.resize(rows * layout_.size);
  if (head_ == Model::Head::kGaussian && !deterministic_)
    return FillGaussians(rows, outputs, reply);
  // A resumed run starts at another version, and so does not repeat its earlier noise.
  if (!std::exchange(is_seeded_, true))
    random_.seed(~SeedFor(static_cast<int64_t>(seed_), reply.version));
  log_probs_.resize(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const float* const own = outputs + row * layout_.outputs();
    float* const action = &values_[row * layout_.size];
    log_probs_[row] =
        (head_ == Model::Head::kSquashed
             ? ChooseSquashed(own, starts_at_random_ && reply.version == 0, action)
             : ChooseValues(own, masks == nullptr ? nullptr : masks + row * mask_size_, action)) -
        log_volume_;
    for (int32_t i = 0; i < layout_.size; ++i)
      action[i] = scale_.centre[i] + scale_.scale[i] * action[i];
  }
  reply.values = values_;
  reply.log_probs = log_probs_;
}

void ValueChooser::FillGaussians(int64_t rows, const float* outputs, Policy::Reply& reply) {
  const int32_t size = layout_.size;
  log_stds_.resize(values_.size());
  for (int32_t i = 0; i < size; ++i) {
    const float log_scale = std::log(scale_.scale[i]);
    for (int64_t row = 0; row < rows; ++row) {
      values_[row * size + i] = scale_.centre[i] + scale_.scale[i] * outputs[2 * row * size + i];
      log_stds_[row * size + i] = outputs[(2 * row + 1) * size + i] + log_scale;
    }
  }
  reply.mean = values_;
  reply.log_std = log_stds_;
}

float ValueChooser::ChooseSquashed(const float* outputs, bool at_random, float* action) {
  float log_prob = 0;
  for (int32_t i = 0; i < layout_.size; ++i) {
    const SquashedValue drawn =
        at_random ? SquashedValue{0, std::uniform_real_distribution<float>(-1, 1)(random_),
                                  -std::numbers::ln2_v<float>}
                  : SquashedValue::From(outputs[i], outputs[layout_.size + i], Noise());
    action[i] = drawn.value;
    log_prob += drawn.log_prob;
  }
  return log_prob;
}

float ValueChooser::ChooseValues(const float* outputs, const bool* mask, float* action) {
  ActionScore score = {0, 0};
  layout_.ForEach(
      mask,
      [&](int32_t i, int32_t at) {
        const float log_std = outputs[layout_.width + at];
        action[i] = outputs[at] + std::exp(log_std) * Noise();
        GaussianValue{action[i], outputs[at], log_std}.AddTo(score);
      },
      [&](int32_t i, int32_t at, LegalActions legal) {
        const Softmax softmax(outputs + at, legal, probs_.data());
        int32_t choice = legal.Best(outputs + at);
        // If rounding leaves some of the draw over, the best choice stands.
        float left = deterministic_ ? -1 : std::uniform_real_distribution<float>()(random_);
        for (int32_t a = 0; a < legal.actions && left >= 0; ++a) {
          left -= probs_[a];
          if (left < 0) choice = a;
        }
        action[i] = static_cast<float>(choice);
        score.log_prob += softmax.LogProb(choice, softmax.LogNormalizer());
      });
  return score.log_prob;
}

}  // namespace rollpack
