// The tensor work of a learning algorithm. Its Plan says all else about it.
#ifndef ROLLPACK_LEARNER_ALGORITHM_H_
#define ROLLPACK_LEARNER_ALGORITHM_H_

#include <cstdint>
#include <functional>
#include <string>

#include <ATen/core/Tensor.h>

#include "learner/plan.h"
#include "learner/weights.h"
#include "rollpack/torch.h"

namespace rollpack {

// What an algorithm works on. Every tensor is on the device, and keeps its address.
struct Workspace {
  struct Loss {
    at::Tensor total;
    at::Tensor terms;  // As the plan names them.
  };
  // Narrows a tensor to the rows of one piece.
  using Cut = std::function<at::Tensor(const at::Tensor&)>;

  // A field of the batch in training. Undefined if there is none.
  at::Tensor Field(const std::string& name) const { return AsTensor(batch, name); }
  const Network& network(size_t index) const { return weights.networks()[index]; }
  // One gradient update, on the sum of the losses of learner.accumulate pieces of `rows` rows.
  void Step(int64_t rows, const std::function<Loss(const Cut&)>& loss) const;

  const Config& config;
  const Weights& weights;
  Block batch;
  at::Tensor used;  // [windows, steps]: whether each is to be trained on.
  at::Tensor learning_rate;
  at::Tensor fraction_done;
  at::Tensor totals;  // Of the terms, and then of the gradient's norm.
};

// Prepare and Update are captured as graphs, so they use fixed shapes and read nothing on the host.
// Their first runs are on a batch of zeros. The workspace outlives the algorithm.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  // Once for each batch, without gradients.
  virtual void Prepare() {}
  // Before each update of a batch, counted from 0. It is not captured.
  virtual void Choose(int64_t /*version*/, int64_t /*update*/) {}
  virtual void Update() = 0;
  // float32, one for each window, as Update leaves them. Undefined if it has none.
  virtual at::Tensor priorities() const { return {}; }
};

// The field that the policy reads, and the one that a critic does.
inline const Field& PolicyInput(const EnvSpec& env) {
  return env.observation[env.observation.Find(fields::kObs).value()];
}
inline const Field& CriticInput(const EnvSpec& env) {
  const std::optional<size_t> own = env.observation.Find(fields::kValueObs);
  return own ? env.observation[*own] : PolicyInput(env);
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHM_H_
