// The Module that LibTorch computes, with autograd for its backward pass.

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/autograd.h>

#include "learner/network/torch/layers.h"
#include "learner/network/torch/tensors.h"
#include "learner/network/torch/torch_backend.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class TorchModule final : public Module {
 public:
  explicit TorchModule(const ModuleOptions& options)
      : Module(options),
        part_(options.part),
        layers_(options.model, TensorOf(options.weights),
                /*trainable=*/options.gradient.has_value()) {
    if (options.gradient) LayOutGradient(options.model, TensorOf(*options.gradient));
  }

  absl::Status Forward(const ForwardArguments& arguments) override {
    if (arguments.recurrence) return Invalid("these layers have no recurrent state");
    return CatchTorchErrors([&] {
      const at::AutoGradMode autograd(arguments.keep != Keep::kNothing);
      at::Tensor x = AsTensor(arguments.input, input().name);
      // On a GPU the count of needed rows cannot be read here, so every row is computed.
      if (x.is_cpu() && arguments.keep == Keep::kNothing)
        x = x.narrow(0, 0, arguments.needed.Of(x.size(0)));
      if (x.size(0) == 0 && arguments.keep == Keep::kNothing) return;
      x.set_requires_grad(arguments.keep == Keep::kForInputAndWeights);
      const at::Tensor y = part_ == Model::Part::kEncoder ? layers_.Features(x)
                           : part_ == Model::Part::kHead  ? layers_.Head(x)
                                                          : layers_.Forward(x);
      TensorOf(arguments.output).narrow(0, 0, x.size(0)).copy_(y.detach());
      if (arguments.keep != Keep::kNothing) kept_ = {x, y};
    });
  }

  absl::Status Backward(const BackwardArguments& arguments) override {
    if (!kept_.output.defined())
      return Invalid("Backward needs a Forward that kept its activations");
    return CatchTorchErrors([&] {
      const auto [x, y] = std::exchange(kept_, {});
      std::vector<at::Tensor> wanted;
      if (arguments.weight_gradient != WeightGradient::kLeave) wanted = trained_;
      if (arguments.input_gradient) wanted.push_back(x);
      const std::vector<at::Tensor> found = torch::autograd::grad(
          {y}, wanted, {TensorOf(arguments.output_gradient).to(y.scalar_type())});
      if (arguments.input_gradient) TensorOf(*arguments.input_gradient).copy_(found.back());
      if (arguments.weight_gradient == WeightGradient::kWrite) {
        at::cat_out(gradient_, GradientPieces(found));
      } else if (arguments.weight_gradient == WeightGradient::kAdd) {
        gradient_.add_(at::cat(GradientPieces(found)));
      }
    });
  }

 private:
  struct Activations {
    at::Tensor input;
    at::Tensor output;  // Autograd holds the rest through it.
  };

  // Finds this part's range of the flat gradient, and the zeros between its trained parameters.
  void LayOutGradient(const Model& model, const at::Tensor& flat) {
    std::optional<int64_t> begin;
    int64_t end = 0;
    const std::vector<Parameter> parameters = model.parameters();
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Parameter& parameter = parameters[i];
      if (!model.IsIn(part_, parameter.layer)) continue;
      begin = begin.value_or(parameter.offset);
      end = parameter.offset + parameter.size + Parameter::GapAfter(parameter.size);
      if (parameter.trained) {
        trained_.push_back(layers_.parameters()[i]);
        pieces_.emplace_back();
      }
      const int64_t zeros = end - parameter.offset - (parameter.trained ? parameter.size : 0);
      if (zeros > 0) pieces_.push_back(flat.new_zeros(zeros));
    }
    gradient_ = flat.slice(0, begin.value_or(0), end);
  }

  std::vector<at::Tensor> GradientPieces(const std::vector<at::Tensor>& of_trained) const {
    std::vector<at::Tensor> pieces = pieces_;
    for (auto next = of_trained.begin(); at::Tensor & piece : pieces) {
      if (!piece.defined()) piece = (next++)->reshape(-1);
    }
    return pieces;
  }

  const Model::Part part_;
  const TorchLayers layers_;
  Activations kept_;
  at::Tensor gradient_;
  std::vector<at::Tensor> trained_;
  // What `gradient_` is made of: zeros, and an undefined tensor for each trained parameter.
  std::vector<at::Tensor> pieces_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> TorchBackend::CreateModule(const ModuleOptions& options) {
  return CatchTorchErrorsOf<std::unique_ptr<Module>>(
      [&] { return std::make_unique<TorchModule>(options); });
}

}  // namespace rollpack
