// The networks of an algorithm, with their optimiser.
#ifndef ROLLPACK_LEARNER_WEIGHTS_H_
#define ROLLPACK_LEARNER_WEIGHTS_H_

#include <cstdint>
#include <functional>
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

  // The models that Adam trains come first. A follower of the same layers as the first model starts
  // equal to it. The weights are unspecified until Initialize or Load. `lane` must outlive them.
  static absl::StatusOr<Weights> Create(const std::vector<Model>& models, Lane& lane);

  const std::vector<Network>& networks() const { return networks_; }

  // One step of Adam down the gradient of the sum of `loss(piece)`, clipped to `max_norm`. Each
  // piece's activations are freed before the next. Returns the norm before clipping. Can be
  // captured: `learning_rate` is a scalar on the device.
  at::Tensor Step(int64_t pieces, const std::function<at::Tensor(int64_t)>& loss,
                  const at::Tensor& learning_rate, double max_norm) const;

  // Each waits for the lane.
  absl::Status Initialize(uint64_t seed);
  absl::Status Load(const Arrays& arrays);

  // All that is saved, on the device.
  const Block& state() const { return state_.device; }
  // From a copy of it on the host. Any thread may call this.
  Arrays ArraysOf(const Block& copy) const;

 private:
  struct Piece {
    std::string name;
    std::vector<int64_t> shape;
    std::span<float> values;
  };
  // Weights that Adam treats alike.
  struct Range {
    Model::Training training;
    int64_t offset;
    int64_t size;
  };

  Weights(const std::vector<Model>& models, Lane& lane, Mirror state);
  at::Tensor Gradient(const at::Tensor& loss) const;
  std::vector<Piece> PiecesOf(const Block& copy) const;
  absl::Status Upload();

  Lane* lane_;
  Mirror state_;
  at::Tensor flat_;
  at::Tensor first_moment_;
  at::Tensor second_moment_;
  at::Tensor step_;
  std::vector<Network> networks_;
  std::vector<Range> ranges_;
  std::vector<at::Tensor> covered_;  // The parameters in those ranges,
  std::vector<at::Tensor> trained_;  // and those of them that have a gradient.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_WEIGHTS_H_
