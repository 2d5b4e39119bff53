// A model's layers, run by LibTorch over one flat tensor of weights.
#ifndef ROLLPACK_LEARNER_NETWORK_TORCH_LAYERS_H_
#define ROLLPACK_LEARNER_NETWORK_TORCH_LAYERS_H_

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

#include "rollpack/learner/model.h"

namespace rollpack {

class TorchLayers {
 public:
  // `weights` has `model.size()` elements. The parameters are views of `weights`.
  TorchLayers(Model model, at::Tensor weights, bool trainable);

  const Model& model() const { return model_; }
  const at::Tensor& flat() const { return flat_; }
  const std::vector<at::Tensor>& parameters() const { return parameters_; }

  // Forward maps [rows, ...] to [rows, outputs]. Features runs the layers before Model::head_layer,
  // and Head runs the rest.
  at::Tensor Features(const at::Tensor& input) const;
  at::Tensor Head(const at::Tensor& features) const;
  at::Tensor Forward(const at::Tensor& input) const { return Head(Features(input)); }

 private:
  at::Tensor Run(at::Tensor x, size_t begin, size_t end, at::ScalarType type) const;

  Model model_;
  at::Tensor flat_;
  std::vector<at::Tensor> parameters_;
  std::vector<size_t> first_parameters_;  // For each layer, the position of its first parameter.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_TORCH_LAYERS_H_
