#include "learner/network.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>

namespace rollpack {
namespace {

at::Tensor ViewOf(const at::Tensor& weights, const Parameter& parameter) {
  return weights.narrow(0, parameter.offset, parameter.size).view(parameter.shape);
}

}  // namespace

Network::Network(Model model, const at::Tensor& weights, bool trainable)
    : model_(std::move(model)) {
  for (const Parameter& parameter : model_.parameters()) {
    parameters_.push_back(ViewOf(weights, parameter).detach().requires_grad_(trainable));
  }
}

at::Tensor Network::Forward(const at::Tensor& input) const {
  at::Tensor x = input.reshape({-1, model_.input.elements()}).to(at::kFloat);
  auto parameter = parameters_.begin();
  for (const Layer& layer : model_.layers) {
    switch (layer.type) {
      case Layer::Type::kLinear:
        x = at::linear(x, parameter[0], parameter[1]);
        parameter += 2;
        break;
      case Layer::Type::kTanh:
        x.tanh_();
        break;
      case Layer::Type::kRelu:
        x.relu_();
        break;
    }
  }
  return x;
}

void InitializeWeights(const Model& model, uint64_t seed, const at::Tensor& weights) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  weights.zero_();
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.initial_gain == 0) continue;
    const auto [narrow, wide] = std::minmax(parameter.shape[0], parameter.shape[1]);
    at::Tensor tall = at::randn({wide, narrow}, generator) / std::sqrt(wide);
    // A larger factorisation takes seconds, in which a signal would go unanswered.
    if (wide * narrow * narrow <= int64_t{1} << 31) {
      const auto [q, r] = at::linalg_qr(tall);
      tall = q * r.diagonal().sign();  // The signs make it uniform over orthogonal matrices.
    }
    tall *= parameter.initial_gain;
    ViewOf(weights, parameter).copy_(parameter.shape[0] == wide ? tall : tall.t());
  }
}

at::Tensor MaskedLogSoftmax(const at::Tensor& logits, const at::Tensor& mask) {
  constexpr double kImpossible = -1e30;  // Minus infinity would make 0 * log 0 a NaN.
  if (!mask.defined()) return logits.log_softmax(-1);
  return logits.masked_fill(mask.logical_not(), kImpossible).log_softmax(-1);
}

}  // namespace rollpack
