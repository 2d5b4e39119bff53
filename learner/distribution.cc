#include "learner/distribution.h"

#include <cmath>
#include <numbers>

#include <ATen/TensorOperators.h>

namespace rollpack {
namespace {

at::Tensor Legal(const at::Tensor& values, const at::Tensor& mask) {
  constexpr double kImpossible = -1e30;  // Minus infinity would make 0 * log 0 a NaN.
  return mask.defined() ? values.masked_fill(mask.logical_not(), kImpossible) : values;
}

}  // namespace

at::Tensor MaskedLogSoftmax(const at::Tensor& logits, const at::Tensor& mask) {
  return Legal(logits, mask).log_softmax(-1);
}

at::Tensor BestAction(const at::Tensor& values, const at::Tensor& mask) {
  return Legal(values, mask).argmax(-1, /*keepdim=*/true);
}

at::Tensor Explore(const at::Tensor& probs, const at::Tensor& mask, const at::Tensor& epsilon) {
  if (!mask.defined()) return probs + epsilon * (1.0 / static_cast<double>(probs.size(-1)) - probs);
  const at::Tensor legal = mask.to(at::kFloat);
  return probs + epsilon * (legal / legal.sum(-1, /*keepdim=*/true).clamp_min_(1) - probs);
}

Scores Score(Model::Head head, const at::Tensor& outputs, const at::Tensor& mask,
             const at::Tensor& action) {
  if (head == Model::Head::kSoftmax) {
    const at::Tensor log_probs = MaskedLogSoftmax(outputs, mask);
    return {log_probs.gather(1, action.unsqueeze(1)).squeeze(1),
            -(log_probs.exp() * log_probs).sum(1)};
  }
  const std::vector<at::Tensor> halves = outputs.chunk(2, 1);
  const at::Tensor width = halves[1] + std::log(2 * std::numbers::pi) / 2;
  const at::Tensor z = (action - halves[0]) / halves[1].exp();
  return {-(z.square() / 2 + width).sum(1), (width + 0.5).sum(1)};
}

}  // namespace rollpack
