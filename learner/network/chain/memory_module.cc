#include "learner/network/chain/memory_module.h"

#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "learner/compute/launcher.h"
#include "learner/kernels/arrays.h"
#include "learner/kernels/memory_cell.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

Model LinearModel(int64_t inputs, int64_t outputs) {
  return {"memory", {"features", {inputs}}, {{Layer::Type::kLinear, inputs, outputs}}};
}

// Each step is one product with the recurrent weights, between two kernels. Backward goes through
// the steps with the transposed weights, and then finds the weights' gradient for all steps at
// once.
class MemoryModule final : public Module {
 public:
  explicit MemoryModule(const ModuleOptions& options)
      : Module(options),
        layer_(options.model.layers[0]),
        launcher_(options.weights.device(), options.stream) {}

  absl::Status SetUp(const ModuleOptions& options, Backend& backend) {
    const Model forward = LinearModel(layer_.outputs, layer_.inputs);
    ASSIGN_OR_RETURN(product_, backend.CreateModule({forward, Model::Part::kWhole, options.weights,
                                                     options.gradient, options.stream}));
    if (!options.gradient) return absl::OkStatus();
    const Model backward = LinearModel(layer_.inputs, layer_.outputs);
    ASSIGN_OR_RETURN(const Block weights, launcher_.Zeros({{"weights"}}, backward.size()));
    ASSIGN_OR_RETURN(
        transposed_,
        backend.CreateModule({.model = backward, .weights = weights, .stream = options.stream}));
    return absl::OkStatus();
  }

  int64_t state_size() const override { return layer_.state_size(); }
  bool is_fused() const override { return product_->is_fused(); }

  absl::Status Forward(const ForwardArguments& arguments) override {
    if (!arguments.recurrence) return Invalid("a memory needs its state");
    const auto& [state, is_first] = *arguments.recurrence;
    const CellShape shape = {layer_.type == Layer::Type::kLstm, state.rows(),
                             arguments.input.rows() / state.rows(), layer_.outputs,
                             reinterpret_cast<const bool*>(is_first.data(0))};
    const bool keeps = arguments.keep != Keep::kNothing;
    ASSIGN_OR_RETURN(const Arrays* const arrays, ArraysFor(shape, keeps));
    if (keeps) kept_ = {arrays, shape};
    for (int64_t step = 0; step < shape.steps; ++step) {
      RETURN_IF_ERROR(launcher_.Launch(
          StartCellStep{shape, step, FloatsOf(state), FloatsOf(arrays->one_step.input),
                        keeps ? FloatsOf(arrays->training->all_steps.input) : nullptr},
          shape.sequences));
      RETURN_IF_ERROR(product_->Forward(arrays->one_step));
      RETURN_IF_ERROR(launcher_.Launch(
          CellForward{shape, step, FloatsOf(arguments.input), FloatsOf(arrays->one_step.output),
                      FloatsOf(state), FloatsOf(arguments.output), FloatsOf(arrays->kept),
                      keeps ? shape.steps : 1},
          shape.sequences));
    }
    return absl::OkStatus();
  }

  absl::Status Backward(const BackwardArguments& arguments) override {
    if (!kept_) return Invalid("Backward needs a Forward that kept its activations");
    const auto [arrays, shape] = *std::exchange(kept_, std::nullopt);
    const auto& [all_steps, all_gradients, step_back, carried] = *arrays->training;
    RETURN_IF_ERROR(
        launcher_.Launch(Transpose{FloatsOf(transposed_->weight_block()), FloatsOf(weight_block()),
                                   layer_.inputs, layer_.outputs},
                         layer_.outputs));
    for (int64_t step = shape.steps - 1; step >= 0; --step) {
      RETURN_IF_ERROR(launcher_.Launch(
          CellBackward{shape, step, FloatsOf(arrays->kept), FloatsOf(arguments.output_gradient),
                       FloatsOf(step_back.output), FloatsOf(carried),
                       FloatsOf(arguments.input_gradient.value()), FloatsOf(step_back.input),
                       FloatsOf(all_gradients)},
          shape.sequences));
      if (step > 0) RETURN_IF_ERROR(transposed_->Forward(step_back));
    }
    if (arguments.weight_gradient == WeightGradient::kLeave) return absl::OkStatus();
    RETURN_IF_ERROR(product_->Forward(all_steps));
    return product_->Backward({all_gradients, arguments.weight_gradient});
  }

 private:
  struct TrainingArrays {
    ForwardArguments all_steps;
    Block all_gradients;  // Of the outputs of `all_steps`.
    ForwardArguments step_back;
    Block carried;
  };
  struct Arrays {
    ForwardArguments one_step;
    Block kept;
    std::optional<TrainingArrays> training = std::nullopt;
  };

  absl::StatusOr<ForwardArguments> BlocksFor(const Module& module, int64_t rows) const {
    ASSIGN_OR_RETURN(Block in, launcher_.Zeros({module.input()}, rows));
    ASSIGN_OR_RETURN(Block out, launcher_.Zeros({module.output()}, rows));
    return ForwardArguments{std::move(in), std::move(out)};
  }

  absl::StatusOr<const Arrays*> ArraysFor(const CellShape& shape, bool keeps) {
    const std::tuple key = {shape.sequences, shape.steps, keeps};
    if (const auto found = arrays_.find(key); found != arrays_.end()) return &found->second;
    const int64_t rows = shape.sequences * (keeps ? shape.steps : 1);
    ASSIGN_OR_RETURN(ForwardArguments one_step, BlocksFor(*product_, shape.sequences));
    ASSIGN_OR_RETURN(Block kept,
                     launcher_.Allocate({{"kept", {CellShape::kKept, shape.units}}}, rows));
    Arrays arrays = {std::move(one_step), std::move(kept)};
    if (keeps) {
      ASSIGN_OR_RETURN(ForwardArguments all_steps, BlocksFor(*product_, rows));
      all_steps.keep = Keep::kForWeights;
      ASSIGN_OR_RETURN(const Block gradients, launcher_.Allocate({product_->output()}, rows));
      ASSIGN_OR_RETURN(const ForwardArguments step_back, BlocksFor(*transposed_, shape.sequences));
      ASSIGN_OR_RETURN(const Block carried, launcher_.Zeros({product_->input()}, shape.sequences));
      arrays.training = {all_steps, gradients, step_back, carried};
    }
    return &arrays_.emplace(key, std::move(arrays)).first->second;
  }

  const Layer layer_;
  const Launcher launcher_;
  std::unique_ptr<Module> product_;     // From the state's outputs to their share of the gates.
  std::unique_ptr<Module> transposed_;  // Null unless the module is trained.
  std::map<std::tuple<int64_t, int64_t, bool>, Arrays> arrays_;
  std::optional<std::pair<const Arrays*, CellShape>> kept_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> CreateMemoryModule(const ModuleOptions& options,
                                                           Backend& backend) {
  auto module = std::make_unique<MemoryModule>(options);
  RETURN_IF_ERROR(module->SetUp(options, backend));
  return module;
}

}  // namespace rollpack
