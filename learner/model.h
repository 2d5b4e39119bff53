// What a network is made of, apart from any framework.
#ifndef ROLLPACK_LEARNER_MODEL_H_
#define ROLLPACK_LEARNER_MODEL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "learner/config.h"
#include "rollpack/spec.h"

namespace rollpack {

struct Layer {
  enum class Type : uint8_t { kLinear, kTanh, kRelu };

  Type type = Type::kLinear;
  // Of a linear layer.
  int64_t inputs = 0;
  int64_t outputs = 0;
  double initial_gain = 0;  // Of its orthogonal weights.
};

// One array of a network's weights, within their flat form.
struct Parameter {
  std::string name;  // "policy.0.weight": the network, then as in torch.nn.Sequential.
  std::vector<int64_t> shape;
  int64_t offset = 0;
  int64_t size = 0;
  double initial_gain = 0;  // 0 for a bias.
};

// A list of layers that reads one field, flattened and converted to float32.
struct Model {
  std::string name;
  Field input;
  std::vector<Layer> layers;

  static Model Mlp(std::string name, Field input, const Config::Model& config, int64_t outputs,
                   double output_gain);

  std::vector<Parameter> parameters() const;
  int64_t size() const;
  // The input's name and the layers, as saved beside the weights.
  std::string Json() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_MODEL_H_
