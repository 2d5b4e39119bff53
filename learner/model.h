// What a network is made of, apart from any framework.
#ifndef ROLLPACK_LEARNER_MODEL_H_
#define ROLLPACK_LEARNER_MODEL_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/config.h"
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
  };

  Type type = Type::kLinear;
  // Values, or channels.
  int64_t inputs = 0;
  int64_t outputs = 0;
  double initial_gain = 0;  // Of its orthogonal weights.
  // Of a convolution.
  int64_t kernel = 0;
  int64_t stride = 0;
  int64_t padding = 0;

  bool operator==(const Layer&) const = default;
};

// One array of a network's weights, within their flat form.
struct Parameter {
  std::string name;  // "policy.0.weight": the network, then as in torch.nn.Sequential.
  std::vector<int64_t> shape;
  double initial_gain = 0;  // 0 for an array that starts as `initial_value`.
  double initial_value = 0;
  bool trained = true;
  int64_t layer = 0;
  int64_t offset = 0;
  int64_t size = 0;
};

// A list of layers that reads one field, converted to float32.
struct Model {
  // How a policy's outputs become its actions.
  enum class Head : uint8_t { kSoftmax, kGreedy, kGaussian };
  // How Adam treats it. A rate of 0 leaves it to its algorithm.
  struct Training {
    double rate = 1;  // Times the run's learning rate.
    double beta1 = 0.9;

    bool operator==(const Training&) const = default;
  };

  std::string name;
  Field input;
  std::vector<Layer> layers;
  Head head = Head::kSoftmax;
  bool bfloat16 = false;  // Whether the layers before the last linear one compute in it.
  Training training = {};

  // The layers that [model] describes, and then a linear one. Fails if they cannot read `input`.
  static absl::StatusOr<Model> Create(std::string name, Field input, const Config::Model& config,
                                      int64_t outputs, double output_gain, bool normalize = false);
  // A copy under another name, which Adam leaves alone.
  Model Follower(std::string other_name) const;

  // The position of the last linear layer, whose inputs are the network's features.
  size_t top() const;
  std::vector<Parameter> parameters() const;
  int64_t size() const;
  // As saved beside the weights.
  std::string Json() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_MODEL_H_
