// What a policy's outputs say about actions.
#ifndef ROLLPACK_LEARNER_DISTRIBUTION_H_
#define ROLLPACK_LEARNER_DISTRIBUTION_H_

#include <ATen/core/Tensor.h>

#include "learner/model.h"

namespace rollpack {

// Every `mask` here is true for a legal action, and may be undefined.

// Log-probabilities in which illegal actions have a probability of exactly 0, and which keep
// entropies and gradients finite.
at::Tensor MaskedLogSoftmax(const at::Tensor& logits, const at::Tensor& mask);
// The position of each row's highest legal value, as [rows, 1].
at::Tensor BestAction(const at::Tensor& values, const at::Tensor& mask);
// (1 - epsilon) * probs + epsilon * uniform over the legal actions. `epsilon` broadcasts.
at::Tensor Explore(const at::Tensor& probs, const at::Tensor& mask, const at::Tensor& epsilon);

// Each is [rows].
struct Scores {
  at::Tensor log_prob;  // Of the action that was taken.
  at::Tensor entropy;
};
// For a softmax or a Gaussian head. The latter's outputs are the means, and then each log_std.
Scores Score(Model::Head head, const at::Tensor& outputs, const at::Tensor& mask,
             const at::Tensor& action);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_DISTRIBUTION_H_
