#include "learner/network/image_layers.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

#include "learner/checkpoint/parse_json.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

bool IsImage(const Field& field) { return field.shape.size() == 3; }

// The arrays that `input` was flattened from, as python/rollpack/_layout.py records them. Empty if
// the layout does not describe `input`.
std::vector<Field> PartsOf(const Field& input, const std::string& layout) {
  if (input.name != fields::kObs || input.shape.size() != 1) return {};
  std::vector<Field> parts;
  try {
    for (const nlohmann::json& part : ParseSavedJson(layout)) {
      const nlohmann::json& choices = part.at(3);
      Field& field = parts.emplace_back(Field{absl::StrCat("part", parts.size()), part.at(1)});
      if (part.at(2) == "uint8") field.dtype = DType::kUint8;
      if (choices == 0) continue;
      field.shape = {0};
      for (const nlohmann::json& count : choices) field.shape[0] += count.get<int32_t>();
    }
  } catch (const nlohmann::json::exception&) {
    return {};
  }
  int64_t values = 0;
  for (const Field& part : parts) values += Spec::Create({part}).ok() ? part.elements() : -1;
  return values == input.elements() ? parts : std::vector<Field>();
}

std::vector<Layer> Convolutions(const std::string& type, const std::vector<int64_t>& shape) {
  using Type = Layer::Type;
  using std::numbers::sqrt2;
  constexpr int64_t kLeastNatureSide = 36;
  int64_t channels = shape[0];
  const int64_t side = std::min(shape[1], shape[2]);
  // The one convolution of MinAtar's network.
  if (type == "nature" && side < kLeastNatureSide)
    return {{Type::kConv, channels, 16, sqrt2, 3, 1, side < 3 ? 1 : 0}, {Type::kRelu}};
  std::vector<Layer> layers;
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

void AddImage(const Field& image, const Config::Model& config, ImageEncoder& encoder) {
  std::vector<int64_t> shape = image.shape;
  const bool has_pixels = image.dtype == DType::kUint8;
  // The channels are on the first or the last axis, whichever is shorter. A square grid of flags
  // may have more channels than rows.
  if (config.fits_spaces &&
      ((shape[2] < shape[0] && shape[2] < shape[1]) || (!has_pixels && shape[0] == shape[1]))) {
    shape = {shape[2], shape[0], shape[1]};
    encoder.layers.push_back({Layer::Type::kChannelsFirst});
  }
  if (has_pixels) encoder.layers.push_back({Layer::Type::kScale});
  for (const Layer& layer : Convolutions(config.type, shape)) {
    encoder.layers.push_back(layer);
    if (layer.kernel == 0) continue;
    shape[0] = layer.outputs;
    for (const size_t axis : {1, 2})
      shape[axis] = (shape[axis] + 2 * layer.padding - layer.kernel) / layer.stride + 1;
  }
  encoder.features += shape[0] * shape[1] * shape[2];
}

}  // namespace

bool HasImage(const Field& input, const Config::Model& config) {
  return IsImage(input) || std::ranges::any_of(PartsOf(input, config.layout), IsImage);
}

absl::StatusOr<ImageEncoder> ImageEncoderFor(const Field& input, const Config::Model& config) {
  if (!HasImage(input, config)) {
    return Invalid("model.type: ", config.type,
                   " reads images of [channels, height, width] or [height, width, channels], but ",
                   input.name, " is ", input.TypeString());
  }
  ImageEncoder encoder;
  if (IsImage(input)) {
    AddImage(input, config, encoder);
    return encoder;
  }
  for (int64_t start = 0; const Field& part : PartsOf(input, config.layout)) {
    encoder.layers.push_back({.type = Layer::Type::kTake,
                              .start = std::exchange(start, start + part.elements()),
                              .shape = IsImage(part) ? part.shape : std::vector{part.elements()}});
    if (IsImage(part)) {
      AddImage(part, config, encoder);
    } else {
      encoder.features += part.elements();
    }
  }
  encoder.layers.push_back({Layer::Type::kJoin});
  return encoder;
}

}  // namespace rollpack
