// A model's layers, run by LibTorch over one flat tensor of weights.
#ifndef ROLLPACK_LEARNER_NETWORK_H_
#define ROLLPACK_LEARNER_NETWORK_H_

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

#include "learner/model.h"

namespace rollpack {

class Network {
 public:
  // `weights` has `model.size()` elements. The parameters are views of it.
  Network(Model model, const at::Tensor& weights, bool trainable);

  // [rows, ...] to [rows, outputs].
  at::Tensor Forward(const at::Tensor& input) const;
  const std::vector<at::Tensor>& parameters() const { return parameters_; }

 private:
  Model model_;
  std::vector<at::Tensor> parameters_;
};

// Orthogonal weights and zero biases, into a flat CPU tensor. The same for the same seed. A very
// large layer gets Gaussian weights of the same scale.
void InitializeWeights(const Model& model, uint64_t seed, const at::Tensor& weights);

// Log-probabilities in which illegal actions have a probability of exactly 0, and which keep
// entropies and gradients finite. `mask` may be undefined.
at::Tensor MaskedLogSoftmax(const at::Tensor& logits, const at::Tensor& mask);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_H_
