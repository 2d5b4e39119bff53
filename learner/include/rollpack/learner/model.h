// The description of a network's layers and parameters, independent of any framework.
#ifndef ROLLPACK_LEARNER_MODEL_H_
#define ROLLPACK_LEARNER_MODEL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"
#include "rollpack/learner/config.h"
#include "rollpack/spec.h"

namespace rollpack {

// docs/runs.md says what each type computes.
struct Layer {
  enum class Type : uint8_t {
    kLinear,
    kTanh,
    kRelu,
    kNormalize,
    kScale,
    kConv,
    kMaxPool,
    kResidual,
    kDuelling,
    kGaussian,
    kChannelsFirst,
    kTake,
    kJoin,
    kLstm,
    kGru,
    kUser,
    kTemperature,
  };

  Type type = Type::kLinear;
  // Numbers of features or, in the layers of an image, of channels.
  int64_t inputs = 0;
  int64_t outputs = 0;
  // The gain of the orthogonal initialization or, for kGaussian, the first standard deviation.
  double initial_gain = 0;
  // Only for convolution, residual and pooling layers.
  int64_t kernel = 0;
  int64_t stride = 0;
  int64_t padding = 0;
  // Only for kTake: where its values start in the model's flat input, and their shape.
  int64_t start = 0;
  std::vector<int64_t> shape = {};
  std::shared_ptr<const UserEncoder> user = nullptr;  // Only for kUser.

  bool is_memory() const { return type == Type::kLstm || type == Type::kGru; }
  // For a memory layer: its inputs for each output, and the size of its state.
  int64_t gates() const { return type == Type::kLstm ? 4 : 3; }
  int64_t state_size() const { return (type == Type::kLstm ? 2 : 1) * outputs; }

  bool operator==(const Layer&) const = default;
};

// One parameter tensor, and its place in the network's flat array of weights.
struct Parameter {
  // Each parameter starts at a multiple of 4 values (16 bytes), as cuBLAS uses slower kernels for
  // other addresses. The gaps hold zeros, and are left out of files.
  static constexpr int64_t kAlignment = 4;

  // The network's name, and then the name that torch.nn.Sequential would give: "policy.0.weight".
  std::string name;
  std::vector<int64_t> shape;
  double initial_gain = 0;  // If 0, the parameter is filled with `initial_value`.
  double initial_value = 0;
  bool trained = true;
  int64_t layer = 0;
  int64_t offset = 0;
  int64_t size = 0;

  static int64_t GapAfter(int64_t values) { return -values & (kAlignment - 1); }
};

// A list of layers that reads one field, converted to float32.
struct Model {
  // How a policy's outputs become its actions. docs/runs.md describes each.
  enum class Head : uint8_t {
    kSoftmax,
    kGreedy,
    kGaussian,
    kComposite,
    kSquashed,
    kSoftmaxAndValue
  };
  // Which layers a Module runs. The encoder is all that comes before the last linear layer, and its
  // outputs are the network's features. The head is the rest.
  enum class Part : uint8_t { kWhole, kEncoder, kHead };

  // Adam's settings for this network. With a rate of 0, Adam skips the network, and only the
  // algorithm changes its weights.
  struct Training {
    double rate = 1;  // A multiplier of the run's learning rate.
    double beta1 = 0.9;

    bool operator==(const Training&) const = default;
  };

  std::string name;
  Field input;
  std::vector<Layer> layers;
  Head head = Head::kSoftmax;
  bool bfloat16 = false;  // Whether the layers before the last linear one compute in bfloat16.
  Training training = {};
  // Whether a Gaussian head works in the units of ActionScale, and an image's channels may be its
  // last axis. False for the runs of the first release.
  bool fits_spaces = true;
  std::string copy_of = {};   // The name of the model whose first weights it has, if not its own.
  int64_t slice_outputs = 0;  // The size of an output row, if Slice has cut off later layers.

  // Builds the layers that [model] describes, followed by a linear output layer. Fails if the
  // layers cannot read `input`.
  static absl::StatusOr<Model> Create(std::string name, Field input, const Config::Model& config,
                                      int64_t outputs, double output_gain, bool normalize = false);
  // The inverse of Json, for a policy that reads one of `env`'s fields. Malformed text gives an
  // error.
  static absl::StatusOr<Model> FromJson(std::string name, const std::string& text,
                                        const EnvSpec& env);
  // A copy of this model under another name, which Adam does not update.
  Model UntrainedCopy(std::string other_name) const;
  // The layers from `begin` to `end` as a model. Its weights are a range of this model's, which
  // starts at OffsetOf(begin). Each cut must come before a linear or a memory layer.
  Model Slice(size_t begin, size_t end) const;
  int64_t OffsetOf(size_t layer) const;
  // The size of the memory's state for one stream. 0 if the model has no memory.
  int64_t state_size() const;

  // The position of the last linear layer, whose inputs are the network's features.
  size_t head_layer() const;
  bool IsIn(Part part, size_t layer) const {
    return part == Part::kWhole || (layer < head_layer()) == (part == Part::kEncoder);
  }
  // The field of one input row, and of one output row, of a part.
  Field InputOf(Part part) const;
  Field OutputOf(Part part) const;
  std::vector<Parameter> parameters() const;
  // The number of values in the flat array of weights, including the gaps.
  int64_t size() const;
  // The model's description, as it is saved beside the weights.
  std::string Json() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_MODEL_H_
