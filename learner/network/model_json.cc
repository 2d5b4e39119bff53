// A model's layers as JSON, as they are saved beside its weights (docs/runs.md).

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "learner/checkpoint/parse_json.h"
#include "rollpack/learner/model.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr std::array kTypeNames = {
    "linear",   "tanh",     "relu",     "normalize", "scale",          "conv",
    "max_pool", "residual", "duelling", "gaussian",  "channels_first", "take",
    "join",     "lstm",     "gru",      "user",      "temperature"};
constexpr std::array kHeadNames = {"softmax",   "greedy",   "gaussian",
                                   "composite", "squashed", "softmax_and_value"};

// Converts `name` to the enum value that has the same position in `names`.
template <typename Enum, size_t kCount>
absl::StatusOr<Enum> FromName(const std::array<const char*, kCount>& names,
                              const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  return absl::DataLossError("its policy has the unknown part " + Quote(name));
}

// The product of a shape's sizes, or -1 if a size is not positive.
double ValuesIn(const std::vector<int64_t>& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 1; })) return -1;
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
}

absl::StatusOr<std::shared_ptr<const UserEncoder>> UserEncoderFrom(const nlohmann::json& saved) {
  UserEncoder user = {.features = saved.at("outputs")};
  for (const nlohmann::json& array : saved.at("arrays")) {
    user.arrays.push_back({array.at("name"), array.at("shape"), array.at("trained")});
    if (const double values = ValuesIn(user.arrays.back().shape); values < 0 || values > 0x1p36)
      return absl::DataLossError("its policy has an array of an impossible size");
  }
  return std::make_shared<const UserEncoder>(std::move(user));
}

absl::StatusOr<Layer> LayerFrom(const nlohmann::json& saved) {
  Layer layer;
  ASSIGN_OR_RETURN(layer.type, FromName<Layer::Type>(kTypeNames, saved.at("type")));
  for (const auto& [key, size] : {std::pair{"inputs", &layer.inputs},
                                  {"outputs", &layer.outputs},
                                  {"kernel", &layer.kernel},
                                  {"stride", &layer.stride},
                                  {"padding", &layer.padding},
                                  {"start", &layer.start}}) {
    *size = saved.value(key, int64_t{0});
    if (*size < 0) return absl::DataLossError("its policy has a layer of negative size");
  }
  layer.shape = saved.value("shape", layer.shape);
  if (layer.type == Layer::Type::kUser) {
    ASSIGN_OR_RETURN(layer.user, UserEncoderFrom(saved));
  }
  // Only guards against overflow in the number of weights. The sizes are checked against the saved
  // arrays later.
  const auto kernel = static_cast<double>(std::max<int64_t>(layer.kernel, 1));
  const double weights = (static_cast<double>(layer.inputs) + 1) *
                         (static_cast<double>(layer.outputs) + 1) * kernel * kernel;
  if (weights > 0x1p60) return absl::DataLossError("its policy has a layer that is too large");
  return layer;
}

// Whether `layer` can read a row of `shape`, which then becomes the shape of the layer's output.
bool PassShape(const Layer& layer, std::vector<double>& shape) {
  const auto inputs = static_cast<double>(layer.inputs);
  const auto outputs = static_cast<double>(layer.outputs);
  switch (layer.type) {
    case Layer::Type::kTanh:
    case Layer::Type::kRelu:
    case Layer::Type::kScale:
      return true;
    case Layer::Type::kChannelsFirst:
      if (shape.size() == 3) shape = {shape[2], shape[0], shape[1]};
      return shape.size() == 3;
    case Layer::Type::kConv:
    case Layer::Type::kMaxPool:
    case Layer::Type::kResidual:
      if (shape.size() != 3 || shape[0] != inputs || layer.stride == 0) return false;
      shape[0] = outputs;
      for (const size_t axis : {1, 2}) {
        const double room = shape[axis] + 2 * static_cast<double>(layer.padding) -
                            static_cast<double>(layer.kernel);
        if (room < 0) return false;
        shape[axis] = std::floor(room / static_cast<double>(layer.stride)) + 1;
      }
      return true;
    case Layer::Type::kTemperature:
      return false;
    default:
      const double values = std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies());
      shape = {outputs};
      const bool is_free = layer.type == Layer::Type::kLinear || layer.type == Layer::Type::kUser;
      const double gives = is_free             ? outputs
                           : layer.is_memory() ? inputs / static_cast<double>(layer.gates())
                           : layer.type == Layer::Type::kDuelling ? inputs - 1
                           : layer.type == Layer::Type::kGaussian ? 2 * inputs
                                                                  : inputs;
      return values == inputs && gives == outputs;
  }
}

// Follows the shape of a row through a model's layers. Sizes are real numbers, so that no product
// of a file's sizes can overflow.
class ShapeFollower {
 public:
  explicit ShapeFollower(const Field& input)
      : input_values_(static_cast<double>(input.elements())),
        shape_(input.shape.begin(), input.shape.end()) {}

  bool Pass(const Layer& layer) {
    const bool takes = layer.type == Layer::Type::kTake;
    if (!takes && layer.type != Layer::Type::kJoin) return PassShape(layer, shape_);
    if (joined_) *joined_ += std::reduce(shape_.begin(), shape_.end(), 1.0, std::multiplies());
    if (!takes) {
      shape_ = {joined_.value_or(0)};
      return std::exchange(joined_, std::nullopt).has_value();
    }
    joined_ = joined_.value_or(0);
    shape_.assign(layer.shape.begin(), layer.shape.end());
    const double values = ValuesIn(layer.shape);
    return values > 0 && static_cast<double>(layer.start) + values <= input_values_;
  }

 private:
  double input_values_;
  std::vector<double> shape_;
  std::optional<double> joined_;  // After a take: the values of the branches that have ended.
};

// The number of outputs that a head needs for the environment's actions, or -1 if it has none.
int64_t OutputsFor(Model::Head head, const EnvSpec& env) {
  if ((head == Model::Head::kComposite) != env.is_composite()) return -1;
  if (env.is_composite()) {
    const int64_t reals = std::ranges::count(env.choices, 0);
    return (reals > 0 ? 2 : 1) * (env.mask_size() + reals);
  }
  const bool has_means = head == Model::Head::kGaussian || head == Model::Head::kSquashed;
  if (has_means != env.is_continuous()) return -1;
  if (head == Model::Head::kSoftmaxAndValue) return env.actions + 1;
  return (has_means ? 2 : 1) * env.actions;
}

absl::StatusOr<Model> ModelFrom(std::string name, const nlohmann::json& saved, const EnvSpec& env) {
  const std::optional<size_t> input = env.observation.Find(saved.at("input").get<std::string>());
  if (!input) return absl::DataLossError("its policy reads a field that its environment lacks");
  Model model = {.name = std::move(name),
                 .input = env.observation[*input],
                 .layers = {},
                 .bfloat16 = saved.value("precision", "float32") == "bfloat16",
                 .fits_spaces = saved.value("fits_spaces", false)};
  ASSIGN_OR_RETURN(model.head, FromName<Model::Head>(kHeadNames, saved.value("head", "softmax")));
  ShapeFollower shape(model.input);
  for (const nlohmann::json& layer : saved.at("layers")) {
    ASSIGN_OR_RETURN(model.layers.emplace_back(), LayerFrom(layer));
    if (!shape.Pass(model.layers.back())) {
      return absl::DataLossError(absl::StrCat("its policy's layer ", model.layers.size() - 1,
                                              " does not fit what comes before it"));
    }
  }
  if (model.head_layer() == model.layers.size() ||
      model.layers.back().outputs != OutputsFor(model.head, env)) {
    return absl::DataLossError("its policy's outputs do not fit its environment's actions");
  }
  return model;
}

}  // namespace

std::string Model::Json() const {
  nlohmann::json list = nlohmann::json::array();
  for (const Layer& layer : layers) {
    nlohmann::json& entry = list.emplace_back();
    entry["type"] = kTypeNames[static_cast<size_t>(layer.type)];
    if (layer.inputs > 0) entry.update({{"inputs", layer.inputs}, {"outputs", layer.outputs}});
    if (!layer.shape.empty()) entry.update({{"start", layer.start}, {"shape", layer.shape}});
    if (layer.user != nullptr) {
      nlohmann::json& arrays = entry["arrays"] = nlohmann::json::array();
      for (const auto& [array, shape, trained] : layer.user->arrays)
        arrays.push_back({{"name", array}, {"shape", shape}, {"trained", trained}});
    }
    if (layer.kernel > 0) {
      entry.update(
          {{"kernel", layer.kernel}, {"stride", layer.stride}, {"padding", layer.padding}});
    }
  }
  return nlohmann::json{{"input", input.name},
                        {"layers", list},
                        {"head", kHeadNames[static_cast<size_t>(head)]},
                        {"precision", bfloat16 ? "bfloat16" : "float32"},
                        {"fits_spaces", fits_spaces}}
      .dump();
}

absl::StatusOr<Model> Model::FromJson(std::string name, const std::string& text,
                                      const EnvSpec& env) {
  try {
    return ModelFrom(std::move(name), ParseSavedJson(text), env);
  } catch (const nlohmann::json::exception&) {
    return absl::DataLossError("its policy's layers cannot be read");
  }
}

}  // namespace rollpack
