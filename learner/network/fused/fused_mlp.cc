#include "learner/network/fused/fused_mlp.h"

#include <algorithm>
#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// A team indexes the inputs of its rows with 32 bits.
constexpr int64_t kMaxWidth = int64_t{1} << 26;

// Adds a layer, unless it is of a kind, or in a place, that an Mlp cannot have. `own` points to the
// layer's parameters.
bool AddLayer(const Layer& layer, const Parameter* own, Mlp& mlp) {
  using Type = Layer::Type;
  if (mlp.tail != Mlp::Tail::kNone || std::max(layer.inputs, layer.outputs) > kMaxWidth)
    return false;
  if (layer.type == Type::kNormalize && mlp.depth == 0 && !mlp.normalizes()) {
    mlp.mean = own[0].offset;
    mlp.variance = own[1].offset;
    return true;
  }
  if (layer.type == Type::kLinear && mlp.depth < Mlp::kMaxLayers) {
    const int64_t input_at = mlp.depth == 0 ? 0 : mlp.last().output_at;
    const int64_t output_at = input_at + RoundUp(layer.inputs, 4);
    mlp.outputs = static_cast<int32_t>(layer.outputs);
    mlp.layers[mlp.depth++] = {static_cast<int32_t>(layer.inputs),
                               mlp.outputs,
                               own[0].offset,
                               own[1].offset,
                               input_at,
                               output_at,
                               Activation::kNone};
    mlp.activations = output_at + RoundUp(layer.outputs, 4);
    mlp.widest = static_cast<int32_t>(
        RoundUp(std::max<int64_t>({mlp.widest, layer.inputs, layer.outputs}), 4));
    return true;
  }
  if (mlp.depth == 0 || mlp.last().activation != Activation::kNone) return false;
  if (layer.type == Type::kTanh || layer.type == Type::kRelu) {
    mlp.layers[mlp.depth - 1].activation =
        layer.type == Type::kTanh ? Activation::kTanh : Activation::kRelu;
    return true;
  }
  if (layer.type != Type::kDuelling && layer.type != Type::kGaussian) return false;
  mlp.tail = layer.type == Type::kDuelling ? Mlp::Tail::kDuelling : Mlp::Tail::kGaussian;
  if (layer.type == Type::kGaussian) mlp.log_std = own[0].offset;
  mlp.outputs = static_cast<int32_t>(layer.outputs);
  return true;
}

// Empty if the part's layers are not those of an Mlp.
std::optional<Mlp> Describe(const Model& model, Model::Part part) {
  Mlp mlp;
  std::vector<Parameter> parameters = model.parameters();
  std::erase_if(parameters, [&](const Parameter& own) { return !model.IsIn(part, own.layer); });
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    const Parameter* const own =
        std::to_address(std::ranges::find(parameters, i, &Parameter::layer));
    if (model.IsIn(part, i) && !AddLayer(model.layers[i], own, mlp)) return std::nullopt;
  }
  if (mlp.depth == 0) return std::nullopt;
  mlp.gradient_begin = parameters.front().offset;
  mlp.gradient_end =
      RoundUp(parameters.back().offset + parameters.back().size, Parameter::kAlignment);
  return mlp;
}

bool IsTooWide(int64_t hidden, const Device& device) {
  return device.index() >= 0 && hidden > FusedMlp::kMaxGpuWidth;
}

}  // namespace

bool FusedMlp::Runs(const Config::Model& config, const Device& device) {
  return config.type == "mlp" && config.fused && !config.UsesBfloat16(device.index() >= 0) &&
         std::ssize(config.hidden) < Mlp::kMaxLayers &&
         std::ranges::none_of(
             config.hidden, [&](int64_t width) { return IsTooWide(width, device); });
}

bool FusedMlp::Runs(const ModuleOptions& options) {
  const std::optional<Mlp> mlp = Describe(options.model, options.part);
  return mlp && !options.model.bfloat16 &&
         std::none_of(mlp->layers, mlp->layers + mlp->depth, [&](const Mlp::Dense& layer) {
           return layer.activation != Activation::kNone &&
                  IsTooWide(layer.outputs, *options.weights.device());
         });
}

bool FusedMlp::CanRun(const ModuleOptions& options) {
  return Describe(options.model, options.part).has_value();
}

FusedMlp::FusedMlp(const ModuleOptions& options)
    : Module(options),
      mlp_(Describe(options.model, options.part).value()),
      gradient_(options.gradient),
      launcher_(options.weights.device(), options.stream) {}

absl::Status FusedMlp::Forward(const ForwardArguments& arguments) {
  if (arguments.recurrence) return Invalid("these layers have no recurrent state");
  ForwardCall call = {{ArrayOf<std::byte>(arguments.input, input().name), input().dtype},
                      FloatsOf(arguments.output),
                      arguments.input.rows(),
                      arguments.needed,
                      nullptr};
  if (arguments.keep != Keep::kNothing) {
    ASSIGN_OR_RETURN(call.kept, activations_.AtLeast(KeptFloats(call.rows), launcher_));
    if (arguments.keep == Keep::kForInputAndWeights) call.needed = {};
    kept_ = call.kept;
    kept_rows_ = call.rows;
    kept_needed_ = call.needed;
  }
  return RunForward(call);
}

absl::Status FusedMlp::Backward(const BackwardArguments& arguments) {
  if (kept_ == nullptr) return Invalid("Backward needs a Forward that kept its activations");
  const bool trains = gradient_ && arguments.weight_gradient != WeightGradient::kLeave;
  return RunBackward({std::exchange(kept_, nullptr), FloatsOf(arguments.output_gradient),
                      kept_rows_, kept_needed_, trains ? FloatsOf(*gradient_) : nullptr,
                      arguments.weight_gradient == WeightGradient::kAdd,
                      arguments.input_gradient ? FloatsOf(*arguments.input_gradient) : nullptr});
}

absl::StatusOr<float*> FusedMlp::Scratch::AtLeast(int64_t floats, const Launcher& launcher) {
  if (arrays_.empty() || arrays_.back().rows() < floats) {
    ASSIGN_OR_RETURN(Block array, launcher.Zeros({{"scratch"}}, floats));
    arrays_.push_back(std::move(array));
  }
  return FloatsOf(arrays_.back());
}

}  // namespace rollpack
