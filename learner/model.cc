#include "learner/model.h"

#include <numbers>
#include <utility>

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

namespace rollpack {

Model Model::Mlp(std::string name, Field input, const Config::Model& config, int64_t outputs,
                 double output_gain) {
  Model model{std::move(name), std::move(input), {}};
  int64_t width = model.input.elements();
  for (const int64_t next : config.hidden) {
    model.layers.push_back({Layer::Type::kLinear, width, next, std::numbers::sqrt2});
    model.layers.push_back({config.activation == "relu" ? Layer::Type::kRelu : Layer::Type::kTanh});
    width = next;
  }
  model.layers.push_back({Layer::Type::kLinear, width, outputs, output_gain});
  return model;
}

std::vector<Parameter> Model::parameters() const {
  std::vector<Parameter> list;
  int64_t offset = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto& [type, inputs, outputs, gain] = layers[i];
    if (type != Layer::Type::kLinear) continue;
    const std::string prefix = absl::StrCat(name, ".", i, ".");
    list.push_back({prefix + "weight", {outputs, inputs}, offset, outputs * inputs, gain});
    list.push_back({prefix + "bias", {outputs}, offset + outputs * inputs, outputs, 0});
    offset += outputs * (inputs + 1);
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
    if (layer.type == Layer::Type::kLinear) {
      list.push_back({{"type", "linear"}, {"inputs", layer.inputs}, {"outputs", layer.outputs}});
    } else {
      list.push_back({{"type", layer.type == Layer::Type::kRelu ? "relu" : "tanh"}});
    }
  }
  return nlohmann::json{{"input", input.name}, {"layers", list}}.dump();
}

}  // namespace rollpack
