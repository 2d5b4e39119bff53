#include "learner/network.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/randn.h>

#include "learner/linear.h"

namespace rollpack {
namespace {

using Type = Layer::Type;

at::Tensor ViewOf(const at::Tensor& weights, const Parameter& parameter) {
  return weights.narrow(0, parameter.offset, parameter.size).view(parameter.shape);
}

// `own` are the layer's parameters. Weighted layers compute in `type`.
at::Tensor Apply(const Layer& layer, const at::Tensor* own, const at::Tensor& x,
                 at::ScalarType type) {
  const auto convolve = [&](const at::Tensor& input, const at::Tensor* filters) {
    return at::conv2d(input.to(type), filters[0].to(type), filters[1].to(type), layer.stride,
                      layer.padding);
  };
  switch (layer.type) {
    case Type::kLinear:
      return Linear(x.flatten(1).to(type), own[0].to(type), own[1].to(type));
    case Type::kTanh:
      return x.tanh_();
    case Type::kRelu:
      return x.relu_();
    case Type::kNormalize:
      return (x.flatten(1) - own[0]).div_((own[1] + 1e-8).sqrt_()).clamp_(-10, 10);
    case Type::kScale:
      return x / 255;
    case Type::kConv:
      return convolve(x, own);
    case Type::kMaxPool:
      return at::max_pool2d(x, layer.kernel, layer.stride, layer.padding);
    case Type::kResidual:
      return x + convolve(convolve(x.relu(), own).relu_(), own + 2);
    case Type::kDuelling: {
      const at::Tensor advantages = x.narrow(1, 1, layer.outputs);
      return x.narrow(1, 0, 1) + advantages - advantages.mean(1, /*keepdim=*/true);
    }
    default:
      return at::cat({x, own[0].expand_as(x)}, 1);
  }
}

}  // namespace

Network::Network(Model model, at::Tensor weights, bool trainable)
    : model_(std::move(model)), flat_(std::move(weights)), firsts_(model_.layers.size()) {
  for (const Parameter& parameter : model_.parameters()) {
    std::fill(firsts_.begin() + parameter.layer + 1, firsts_.end(), parameters_.size() + 1);
    parameters_.push_back(
        ViewOf(flat_, parameter).detach().requires_grad_(trainable && parameter.trained));
  }
}

at::Tensor Network::Run(at::Tensor x, size_t begin, size_t end, at::ScalarType type) const {
  for (size_t i = begin; i < end; ++i)
    x = Apply(model_.layers[i], parameters_.data() + firsts_[i], x, type);
  return x;
}

at::Tensor Network::Features(const at::Tensor& input) const {
  const at::Tensor rows = input.dim() > 1 ? input : input.unsqueeze(1);
  return Run(rows.to(at::kFloat), 0, model_.top(), model_.bfloat16 ? at::kBFloat16 : at::kFloat)
      .flatten(1);
}

at::Tensor Network::Top(const at::Tensor& features) const {
  return Run(features, model_.top(), model_.layers.size(), at::kFloat);
}

// Chan's rule for the mean and variance of two sets together.
void Network::Observe(const at::Tensor& input, const at::Tensor& weight) const {
  if (model_.layers.front().type != Type::kNormalize) return;
  const at::Tensor& mean = parameters_[0];
  const at::Tensor& variance = parameters_[1];
  const at::Tensor& count = parameters_[2];
  const at::Tensor rows = input.reshape({weight.size(0), -1}).to(at::kFloat).t();
  const at::Tensor added = weight.sum();
  const at::Tensor each = weight / added.clamp_min(1);
  const at::Tensor own_mean = rows.mv(each);
  const at::Tensor own_variance = (rows - own_mean.unsqueeze(1)).square_().mv(each);
  const at::Tensor share = added / count.add_(added).clamp_min(1);
  const at::Tensor shift = own_mean - mean;
  variance.add_(share * (own_variance - variance + (1 - share) * shift.square()));
  mean.add_(share * shift);
}

void InitializeWeights(const Model& model, uint64_t seed, const at::Tensor& weights) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  for (const Parameter& parameter : model.parameters()) {
    const at::Tensor view = ViewOf(weights, parameter).fill_(parameter.initial_value);
    if (parameter.initial_gain == 0) continue;
    const int64_t inputs = parameter.size / parameter.shape[0];
    const auto [narrow, wide] = std::minmax(parameter.shape[0], inputs);
    at::Tensor tall = at::randn({wide, narrow}, generator) / std::sqrt(wide);
    // A larger factorisation takes seconds, in which a signal would go unanswered.
    if (wide * narrow * narrow <= int64_t{1} << 31) {
      const auto [q, r] = at::linalg_qr(tall);
      tall = q * r.diagonal().sign();  // The signs make it uniform over orthogonal matrices.
    }
    tall *= parameter.initial_gain;
    view.flatten(1).copy_(parameter.shape[0] == wide ? tall : tall.t());
  }
}

}  // namespace rollpack
