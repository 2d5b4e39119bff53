// The trained networks of an algorithm, with their optimiser.
#ifndef ROLLPACK_LEARNER_WEIGHTS_H_
#define ROLLPACK_LEARNER_WEIGHTS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>
#include <absl/status/statusor.h>

#include "learner/lane.h"
#include "learner/mirror.h"
#include "learner/network.h"
#include "learner/safetensors.h"

namespace rollpack {

// All weights lie in one flat tensor, as do Adam's moments and a step's gradient, so one kernel
// updates them and one copy saves them. Used from the thread that uses its lane.
class Weights {
 public:
  static constexpr double kAdamEpsilon = 1e-5;

  // The weights are unspecified until Initialize or Load. `lane` must outlive them.
  static absl::StatusOr<Weights> Create(std::vector<Model> models, Lane& lane);

  const Network& network(size_t index) const { return networks_[index]; }
  // The first model's weights, on the device.
  const void* data() const { return flat_.data_ptr(); }

  // One step of Adam down the gradient of `loss`, clipped to `max_norm`. Returns the norm before
  // clipping. Can be captured: `learning_rate` is a scalar on the device.
  at::Tensor Step(const at::Tensor& loss, const at::Tensor& learning_rate, double max_norm) const;

  // Each waits for the lane.
  absl::Status Initialize(uint64_t seed);
  absl::Status Load(const Arrays& arrays);
  absl::StatusOr<Arrays> Save() const;

 private:
  struct Piece {
    std::string name;
    std::vector<int64_t> shape;
    std::span<float> on_host;
  };

  Weights(std::vector<Model> models, Lane& lane, Mirror state);
  std::vector<Piece> Pieces() const;
  absl::Status Upload();

  std::vector<Model> models_;
  Lane* lane_;
  Mirror state_;
  at::Tensor flat_;
  at::Tensor first_moment_;
  at::Tensor second_moment_;
  at::Tensor step_;
  std::vector<Network> networks_;
  std::vector<at::Tensor> parameters_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_WEIGHTS_H_
