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
  Network(Model model, at::Tensor weights, bool trainable);

  const Model& model() const { return model_; }
  const at::Tensor& flat() const { return flat_; }
  const std::vector<at::Tensor>& parameters() const { return parameters_; }

  // [rows, ...] to [rows, outputs], in two halves that meet at Model::top.
  at::Tensor Features(const at::Tensor& input) const;
  at::Tensor Top(const at::Tensor& features) const;
  at::Tensor Forward(const at::Tensor& input) const { return Top(Features(input)); }

  // If the first layer normalizes, adds the rows whose `weight` is 1 to its running statistics.
  void Observe(const at::Tensor& input, const at::Tensor& weight) const;

 private:
  at::Tensor Run(at::Tensor x, size_t begin, size_t end, at::ScalarType type) const;

  Model model_;
  at::Tensor flat_;
  std::vector<at::Tensor> parameters_;
  std::vector<size_t> firsts_;  // For each layer, the position of its first parameter.
};

// Orthogonal weights and zero biases, into a flat CPU tensor. The same for the same seed. A very
// large layer gets Gaussian weights of the same scale.
void InitializeWeights(const Model& model, uint64_t seed, const at::Tensor& weights);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_H_
