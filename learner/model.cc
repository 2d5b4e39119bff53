#include "learner/model.h"

#include <array>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

#include <nlohmann/json.hpp>

#include "schema/status.h"

namespace rollpack {
namespace {

using Type = Layer::Type;
using std::numbers::sqrt2;

constexpr std::array kTypeNames = {"linear", "tanh",     "relu",     "normalize", "scale",
                                   "conv",   "max_pool", "residual", "duelling",  "gaussian"};
constexpr std::array kHeadNames = {"softmax", "greedy", "gaussian"};

std::vector<Layer> ImageLayers(const std::string& type, int64_t channels) {
  std::vector<Layer> layers = {{Type::kScale}};
  if (type == "nature") {
    for (const auto& [outputs, kernel, stride] : {std::array{32, 8, 4}, {64, 4, 2}, {64, 3, 1}}) {
      layers.push_back(
          {Type::kConv, std::exchange(channels, outputs), outputs, sqrt2, kernel, stride, 0});
      layers.push_back({Type::kRelu});
    }
    return layers;
  }
  for (const int64_t outputs : {16, 32, 32}) {
    layers.push_back({Type::kConv, std::exchange(channels, outputs), outputs, 1, 3, 1, 1});
    layers.push_back({Type::kMaxPool, outputs, outputs, 0, 3, 2, 1});
    layers.insert(layers.end(), 2, {Type::kResidual, outputs, outputs, 1, 3, 1, 1});
  }
  layers.push_back({Type::kRelu});
  return layers;
}

// How many values the layers make of an image. 0 if it is too small for them.
int64_t ValuesAfter(const std::vector<Layer>& layers, std::vector<int64_t> shape) {
  for (const Layer& layer : layers) {
    if (layer.kernel == 0) continue;
    shape[0] = layer.outputs;
    for (const size_t axis : {1, 2}) {
      const int64_t room = shape[axis] + 2 * layer.padding - layer.kernel;
      if (room < 0) return 0;
      shape[axis] = room / layer.stride + 1;
    }
  }
  return shape[0] * shape[1] * shape[2];
}

std::vector<Parameter> ParametersOf(const Layer& layer) {
  const std::vector<int64_t> filters = {layer.outputs, layer.inputs, layer.kernel, layer.kernel};
  switch (layer.type) {
    case Type::kLinear:
      return {{"weight", {layer.outputs, layer.inputs}, layer.initial_gain},
              {"bias", {layer.outputs}}};
    case Type::kConv:
      return {{"weight", filters, layer.initial_gain}, {"bias", {layer.outputs}}};
    case Type::kResidual:
      return {{"first.weight", filters, layer.initial_gain},
              {"first.bias", {layer.outputs}},
              {"second.weight", filters, layer.initial_gain},
              {"second.bias", {layer.outputs}}};
    case Type::kNormalize:
      return {{"mean", {layer.inputs}, 0, 0, false},
              {"variance", {layer.inputs}, 0, 1, false},
              {"count", {1}, 0, 0, false}};
    case Type::kGaussian:
      return {{"log_std", {layer.inputs}}};
    default:
      return {};
  }
}

}  // namespace

absl::StatusOr<Model> Model::Create(std::string name, Field input, const Config::Model& config,
                                    int64_t outputs, double output_gain, bool normalize) {
  Model model{.name = std::move(name),
              .input = std::move(input),
              .layers = {},
              .bfloat16 = config.precision == "bfloat16"};
  int64_t width = model.input.elements();
  if (config.type != "mlp") {
    const bool is_image = model.input.dtype == DType::kUint8 && model.input.shape.size() == 3;
    if (is_image) model.layers = ImageLayers(config.type, model.input.shape[0]);
    width = is_image ? ValuesAfter(model.layers, model.input.shape) : 0;
    if (width == 0) {
      return Invalid("model.type: ", config.type, " reads uint8[channels, height, width]",
                     config.type == "nature" ? " of at least 36 by 36" : "", ", but ",
                     model.input.name, " is ", model.input.TypeString());
    }
    if (normalize) return Invalid("ppo.normalize_obs: images are scaled, and not normalized");
  } else if (normalize) {
    model.layers.push_back({Type::kNormalize, width, width});
  }
  for (const int64_t next : config.hidden) {
    model.layers.push_back({Type::kLinear, std::exchange(width, next), next, sqrt2});
    model.layers.push_back({config.activation == "relu" ? Type::kRelu : Type::kTanh});
  }
  model.layers.push_back({Type::kLinear, width, outputs, output_gain});
  return model;
}

Model Model::Follower(std::string other_name) const {
  Model copy = *this;
  copy.name = std::move(other_name);
  copy.training.rate = 0;
  return copy;
}

size_t Model::top() const {
  size_t top = layers.size();
  for (size_t i = 0; i < layers.size(); ++i) top = layers[i].type == Type::kLinear ? i : top;
  return top;
}

std::vector<Parameter> Model::parameters() const {
  std::vector<Parameter> list;
  int64_t offset = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    for (Parameter& parameter : ParametersOf(layers[i])) {
      parameter.layer = static_cast<int64_t>(i);
      parameter.name = absl::StrCat(name, ".", i, ".", parameter.name);
      parameter.size = std::reduce(parameter.shape.begin(), parameter.shape.end(), int64_t{1},
                                   std::multiplies());
      parameter.offset = std::exchange(offset, offset + parameter.size);
      list.push_back(std::move(parameter));
    }
  }
  return list;
}

int64_t Model::size() const {
  const Parameter last = parameters().back();
  return last.offset + last.size;
}

std::string Model::Json() const {
  nlohmann::json list = nlohmann::json::array();
  for (const Layer& layer : layers) {
    nlohmann::json& entry = list.emplace_back();
    entry["type"] = kTypeNames[static_cast<size_t>(layer.type)];
    if (layer.inputs > 0) entry.update({{"inputs", layer.inputs}, {"outputs", layer.outputs}});
    if (layer.kernel > 0) {
      entry.update(
          {{"kernel", layer.kernel}, {"stride", layer.stride}, {"padding", layer.padding}});
    }
  }
  return nlohmann::json{{"input", input.name},
                        {"layers", list},
                        {"head", kHeadNames[static_cast<size_t>(head)]},
                        {"precision", bfloat16 ? "bfloat16" : "float32"}}
      .dump();
}

}  // namespace rollpack
