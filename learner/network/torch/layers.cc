#include "learner/network/torch/layers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <c10/util/accumulate.h>

namespace rollpack {
namespace {

using Type = Layer::Type;

at::Tensor ViewOf(const at::Tensor& weights, const Parameter& parameter) {
  return weights.narrow(0, parameter.offset, parameter.size).view(parameter.shape);
}

// `parameters` points to the layer's first parameter. Weighted layers compute in `type`.
at::Tensor Apply(const Layer& layer, const at::Tensor* parameters, const at::Tensor& x,
                 at::ScalarType type) {
  const auto convolve = [&](const at::Tensor& input, const at::Tensor* filters) {
    return at::conv2d(input.to(type), filters[0].to(type), filters[1].to(type), layer.stride,
                      layer.padding);
  };
  switch (layer.type) {
    case Type::kLinear:
      return at::linear(x.flatten(1).to(type), parameters[0].to(type), parameters[1].to(type));
    case Type::kTanh:
      return x.tanh_();
    case Type::kRelu:
      return x.relu_();
    case Type::kNormalize:
      return (x.flatten(1) - parameters[0]).div_((parameters[1] + 1e-8).sqrt_()).clamp_(-10, 10);
    case Type::kScale:
      return x / 255;
    case Type::kChannelsFirst:
      return x.permute({0, 3, 1, 2});
    case Type::kConv:
      return convolve(x, parameters);
    case Type::kMaxPool:
      return at::max_pool2d(x, layer.kernel, layer.stride, layer.padding);
    case Type::kResidual:
      return x + convolve(convolve(x.relu(), parameters).relu_(), parameters + 2);
    case Type::kDuelling: {
      const at::Tensor advantages = x.narrow(1, 1, layer.outputs);
      return x.narrow(1, 0, 1) + advantages - advantages.mean(1, /*keepdim=*/true);
    }
    default:
      return at::cat({x, parameters[0].expand_as(x)}, 1);
  }
}

}  // namespace

TorchLayers::TorchLayers(Model model, at::Tensor weights, bool trainable)
    : model_(std::move(model)), flat_(std::move(weights)), first_parameters_(model_.layers.size()) {
  for (const Parameter& parameter : model_.parameters()) {
    std::fill(first_parameters_.begin() + parameter.layer + 1, first_parameters_.end(),
              parameters_.size() + 1);
    parameters_.push_back(
        ViewOf(flat_, parameter).detach().requires_grad_(trainable && parameter.trained));
  }
}

at::Tensor TorchLayers::Run(at::Tensor x, size_t begin, size_t end, at::ScalarType type) const {
  const at::Tensor input = x;
  std::optional<std::vector<at::Tensor>> branches;  // After a take, those that have ended.
  for (size_t i = begin; i < end; ++i) {
    const Layer& layer = model_.layers[i];
    if (layer.type != Type::kTake && layer.type != Type::kJoin) {
      x = Apply(layer, parameters_.data() + first_parameters_[i], x, type);
      continue;
    }
    if (branches) branches->push_back(x.flatten(1).to(type));
    if (layer.type == Type::kJoin) {
      x = at::cat(std::exchange(branches, std::nullopt).value(), 1);
      continue;
    }
    if (!branches) branches.emplace();
    x = input.narrow(1, layer.start, c10::multiply_integers(layer.shape)).unflatten(1, layer.shape);
  }
  return x;
}

at::Tensor TorchLayers::Features(const at::Tensor& input) const {
  const at::Tensor rows = input.dim() > 1 ? input : input.unsqueeze(1);
  return Run(rows.to(at::kFloat), 0, model_.head_layer(),
             model_.bfloat16 ? at::kBFloat16 : at::kFloat)
      .flatten(1);
}

at::Tensor TorchLayers::Head(const at::Tensor& features) const {
  return Run(features, model_.head_layer(), model_.layers.size(), at::kFloat);
}

}  // namespace rollpack
