#include "learner/linear.h"

#include <ATen/Parallel.h>
#include <ATen/ops/linear.h>
#include <torch/csrc/autograd/custom_function.h>

#include "learner/small_product.h"

namespace rollpack {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// BLAS does as well on larger layers, and fewer rows do not pay for transposing the weights.
constexpr int64_t kMostWeights = int64_t{128} * 128;
constexpr int64_t kLeastRows = 128;

at::Tensor Multiply(const at::Tensor& left, const at::Tensor& right, const float* bias = nullptr) {
  const at::Tensor dense = right.contiguous();
  at::Tensor to = left.new_empty({left.size(0), right.size(1)});
  SmallProduct{left.size(0),        left.size(1),   right.size(1),           left.data_ptr<float>(),
               left.stride(0),      left.stride(1), dense.data_ptr<float>(), bias,
               to.data_ptr<float>()}
      .Run();
  return to;
}

struct SmallLinear : torch::autograd::Function<SmallLinear> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& weight, const at::Tensor& bias) {
    context->save_for_backward({input, weight});
    return Multiply(input, weight.t(), bias.data_ptr<float>());
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& gradient = gradients[0];
    // The wider side fills the vectors.
    return {context->needs_input_grad(0) ? Multiply(gradient, saved[1]) : at::Tensor(),
            input.size(1) >= gradient.size(1) ? Multiply(gradient.t(), input)
                                              : Multiply(input.t(), gradient).t(),
            gradient.sum(0)};
  }
};

}  // namespace

at::Tensor Linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  const bool is_small = input.is_cpu() && input.scalar_type() == at::kFloat &&
                        input.size(0) >= kLeastRows && weight.numel() <= kMostWeights &&
                        at::get_num_threads() == 1;
  if (!is_small || !SmallProduct::IsSupported()) return at::linear(input, weight, bias);
  if (at::GradMode::is_enabled() && (input.requires_grad() || weight.requires_grad()))
    return SmallLinear::apply(input, weight, bias);
  return Multiply(input, weight.t(), bias.data_ptr<float>());
}

}  // namespace rollpack
