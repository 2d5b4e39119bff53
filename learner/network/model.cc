#include "rollpack/learner/model.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

#include "learner/network/image_layers.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

using Type = Layer::Type;
using std::numbers::sqrt2;

std::vector<Parameter> ParametersOf(const Layer& layer) {
  const std::vector<int64_t> filters = {layer.outputs, layer.inputs, layer.kernel, layer.kernel};
  switch (layer.type) {
    case Type::kLinear:
      return {{"weight", {layer.outputs, layer.inputs}, layer.initial_gain},
              {"bias", {layer.outputs}}};
    case Type::kLstm:
    case Type::kGru:
      return {{"weight", {layer.inputs, layer.outputs}, layer.initial_gain},
              {"bias", {layer.inputs}}};
    case Type::kUser: {
      std::vector<Parameter> list;
      list.reserve(layer.user->arrays.size());
      for (const auto& [name, shape, trained] : layer.user->arrays)
        list.push_back({.name = name, .shape = shape, .trained = trained});
      return list;
    }
    case Type::kTemperature:
      return {{"log_factor", {1}}};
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
      return {{"log_std",
               {layer.inputs},
               0,
               layer.initial_gain > 0 ? std::log(layer.initial_gain) : 0}};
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
              .bfloat16 = config.precision == "bfloat16",
              .fits_spaces = config.fits_spaces};
  int64_t width = model.input.elements();
  const bool convolves = config.type != "mlp" && !config.is_users();
  if (convolves) {
    ASSIGN_OR_RETURN(ImageEncoder encoder, ImageEncoderFor(model.input, config));
    if (normalize) return Invalid("ppo.normalize_obs: images are scaled, and not normalized");
    model.layers = std::move(encoder.layers);
    width = encoder.features;
  }
  if (normalize) model.layers.push_back({Type::kNormalize, width, width});
  if (config.is_users()) {
    const int64_t features = config.encoder->features;
    model.layers.push_back({.type = Type::kUser,
                            .inputs = std::exchange(width, features),
                            .outputs = features,
                            .user = config.encoder});
  } else {
    for (const int64_t next : config.hidden) {
      model.layers.push_back({Type::kLinear, std::exchange(width, next), next, sqrt2});
      model.layers.push_back({config.activation == "relu" ? Type::kRelu : Type::kTanh});
    }
  }
  if (config.has_memory()) {
    // A linear layer computes the inputs' share of the gates, for all the steps at once.
    Layer cell = {config.memory == "lstm" ? Type::kLstm : Type::kGru, 0, config.memory_size, 1};
    cell.inputs = cell.gates() * cell.outputs;
    model.layers.push_back({Type::kLinear, std::exchange(width, cell.outputs), cell.inputs, 1});
    model.layers.push_back(cell);
  }
  model.layers.push_back({Type::kLinear, width, outputs, output_gain});
  return model;
}

Model Model::UntrainedCopy(std::string other_name) const {
  Model copy = *this;
  copy.name = std::move(other_name);
  copy.training.rate = 0;
  copy.copy_of = name;
  return copy;
}

Model Model::Slice(size_t begin, size_t end) const {
  Model slice = *this;
  slice.layers.assign(layers.data() + begin, layers.data() + end);
  if (begin > 0) slice.input = {"features", {layers[begin].inputs}};
  if (end < layers.size()) slice.slice_outputs = layers[end].inputs;
  return slice;
}

int64_t Model::OffsetOf(size_t layer) const {
  int64_t offset = 0;
  for (const Parameter& parameter : parameters()) {
    if (std::cmp_less(parameter.layer, layer))
      offset = parameter.offset + parameter.size + Parameter::GapAfter(parameter.size);
  }
  return offset;
}

int64_t Model::state_size() const {
  const auto memory = std::ranges::find_if(layers, &Layer::is_memory);
  return memory == layers.end() ? 0 : memory->state_size();
}

size_t Model::head_layer() const {
  size_t last = layers.size();
  for (size_t i = 0; i < layers.size(); ++i) last = layers[i].type == Type::kLinear ? i : last;
  return last;
}

Field Model::InputOf(Part part) const {
  return part == Part::kHead ? OutputOf(Part::kEncoder) : input;
}

Field Model::OutputOf(Part part) const {
  if (part == Part::kEncoder) return {"features", {layers[head_layer()].inputs}};
  if (slice_outputs > 0) return {"features", {slice_outputs}};
  return {"outputs", {layers.back().outputs}};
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
      parameter.offset =
          std::exchange(offset, offset + parameter.size + Parameter::GapAfter(parameter.size));
      list.push_back(std::move(parameter));
    }
  }
  return list;
}

int64_t Model::size() const { return OffsetOf(layers.size()); }

}  // namespace rollpack
