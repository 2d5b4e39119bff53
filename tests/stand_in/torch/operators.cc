// Replaces LibTorch's CUDA kernels, which the stand-in cannot run, as this library is loaded.
// LibTorch's allocators, streams, events, graphs and copies between host and device stay as they
// are.

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/linear.h>
#include <torch/library.h>

#include "tests/stand_in/runtime/process.h"
#include "tests/stand_in/torch/operator_call.h"

namespace stand_in {
namespace {

using at::Tensor;
using c10::OperatorHandle;
using torch::jit::Stack;

// LibTorch's own copy_ needs no kernel between the host and a device, or for plain bytes.
void CopyOrQueue(const OperatorHandle& op, Stack* stack) {
  Tensor to = torch::jit::peek(*stack, 0, 3).toTensor();
  const Tensor from = torch::jit::peek(*stack, 1, 3).toTensor();
  const bool is_plain = to.dtype() == from.dtype() && to.sizes() == from.sizes() &&
                        to.is_contiguous() && from.is_contiguous() &&
                        to.is_neg() == from.is_neg() && to.is_conj() == from.is_conj();
  if (to.device() == from.device() && !is_plain) return QueueOnCpu(op, stack);
  const PlainDispatch plain;
  const bool non_blocking = torch::jit::pop(*stack).toBool();
  torch::jit::drop(*stack, 1);
  if (to.is_cuda() && from.is_cuda() && to.device() != from.device()) {
    to.copy_(from.cpu());
  } else if (to.is_cuda() && from.is_cpu() && !is_plain) {
    const Tensor plain_bytes =
        from.expand_as(to).to(to.dtype()).resolve_neg().resolve_conj().contiguous();
    to.copy_(to.new_empty(to.sizes()).copy_(plain_bytes, non_blocking));
  } else if (from.is_cuda() && to.is_cpu() && !is_plain) {
    to.copy_(from.resolve_neg().resolve_conj().contiguous().cpu());
  } else {
    at::native::copy_(to, from, non_blocking);
  }
}

// On CUDA, LibTorch's gru_cell calls a fused operator that has no CPU kernel.
Tensor GruCell(const Tensor& input, const Tensor& hidden, const Tensor& input_weight,
               const Tensor& hidden_weight, const std::optional<Tensor>& input_bias,
               const std::optional<Tensor>& hidden_bias) {
  const std::vector<Tensor> x = at::linear(input, input_weight, input_bias).chunk(3, 1);
  const std::vector<Tensor> h = at::linear(hidden, hidden_weight, hidden_bias).chunk(3, 1);
  const Tensor candidate = (x[2] + (x[0] + h[0]).sigmoid() * h[2]).tanh();
  return candidate + (x[1] + h[1]).sigmoid() * (hidden - candidate);
}

// Whether LibTorch's CUDA version of an operator launches kernels.
bool LaunchesKernels(const OperatorHandle& op) {
  static const std::set<std::string> without_kernels = {"aten::empty",
                                                        "aten::empty_strided",
                                                        "aten::resize_",
                                                        "aten::set_",
                                                        "aten::record_stream",
                                                        "aten::is_set_to",
                                                        "aten::_pin_memory",
                                                        "aten::is_pinned",
                                                        "aten::_local_scalar_dense",
                                                        "aten::_efficientzerotensor"};
  const c10::FunctionSchema& schema = op.schema();
  // These choose cuDNN from above the dispatcher's CUDA entries.
  if (schema.name() == "aten::convolution" || schema.name() == "aten::convolution_backward") {
    return true;
  }
  const bool is_view = std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !IsWritten(result);
  });
  return schema.name().starts_with("aten::") &&
         op.hasKernelForDispatchKey(c10::DispatchKey::CUDA) && !is_view &&
         !without_kernels.contains(schema.name());
}

class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

[[gnu::constructor]] void ReplaceKernels() {
  Silence silence;  // The dispatcher warns of a replaced kernel.
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  at::globalContext().setUserEnabledCuDNN(false);  // Its operators have no CPU kernels.
  const auto library = [](c10::DispatchKey key) -> torch::Library& {
    return Immortal<torch::Library>(torch::Library::IMPL, "aten", key, __FILE__, __LINE__);
  };
  torch::Library& cuda = library(c10::DispatchKey::CUDA);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const std::optional<OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !LaunchesKernels(*op)) continue;
    cuda.impl(toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<QueueOnCpu>());
  }
  cuda.impl("copy_", torch::CppFunction::makeFromBoxedFunction<CopyOrQueue>());
  cuda.impl("gru_cell", GruCell);
  library(c10::DispatchKey::AutogradCUDA).impl("gru_cell", GruCell);
}

}  // namespace
}  // namespace stand_in
