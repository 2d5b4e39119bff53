#include "learner/weights.h"

#include <algorithm>
#include <utility>

#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/autograd.h>

#include "rollpack/torch.h"
#include "schema/status.h"

namespace rollpack {
namespace {

constexpr const char* kWeights = "weights";
constexpr const char* kFirstMoment = "adam.first_moment";
constexpr const char* kSecondMoment = "adam.second_moment";
constexpr const char* kStep = "adam.step";

}  // namespace

absl::StatusOr<Weights> Weights::Create(const std::vector<Model>& models, Lane& lane) {
  int64_t size = 0;
  int64_t trained = 0;
  for (const Model& model : models) {
    size += model.size();
    if (model.training.rate > 0) trained = size;
  }
  absl::StatusOr<Mirror> state = Mirror::Create(
      {{kWeights, {size}}, {kFirstMoment, {trained}}, {kSecondMoment, {trained}}, {kStep}}, 1,
      lane.device());
  RETURN_IF_ERROR(About(absl::StrCat("model.hidden gives ", size, " weights"), state.status()));
  return Weights(models, lane, *std::move(state));
}

Weights::Weights(const std::vector<Model>& models, Lane& lane, Mirror state)
    : lane_(&lane),
      state_(std::move(state)),
      flat_(AsTensor(state_.device, kWeights)[0]),
      first_moment_(AsTensor(state_.device, kFirstMoment)[0]),
      second_moment_(AsTensor(state_.device, kSecondMoment)[0]),
      step_(AsTensor(state_.device, kStep)[0]) {
  int64_t end = 0;
  for (const Model& model : models) {
    const int64_t offset = std::exchange(end, end + model.size());
    const Network& network =
        networks_.emplace_back(model, flat_.slice(0, offset, end), model.training.rate > 0);
    if (end > first_moment_.size(0)) continue;
    if (ranges_.empty() || ranges_.back().training != model.training) {
      ranges_.push_back({model.training, offset, 0});
    }
    ranges_.back().size += model.size();
    for (const at::Tensor& parameter : network.parameters()) {
      covered_.push_back(parameter);
      if (parameter.requires_grad()) trained_.push_back(parameter);
    }
  }
}

at::Tensor Weights::Gradient(const at::Tensor& loss) const {
  const std::vector<at::Tensor> found = torch::autograd::grad({loss}, trained_);
  std::vector<at::Tensor> pieces;
  pieces.reserve(covered_.size());
  // Adam does not move a weight whose gradient has always been 0.
  for (auto next = found.begin(); const at::Tensor& parameter : covered_) {
    pieces.push_back(parameter.requires_grad() ? (next++)->reshape(-1)
                                               : parameter.new_zeros(parameter.numel()));
  }
  return at::cat(pieces);
}

at::Tensor Weights::Step(int64_t pieces, const std::function<at::Tensor(int64_t)>& loss,
                         const at::Tensor& learning_rate, double max_norm) const {
  const at::Tensor gradient = Gradient(loss(0));
  for (int64_t piece = 1; piece < pieces; ++piece) gradient.add_(Gradient(loss(piece)));
  at::Tensor norm = gradient.norm();
  const at::Tensor excess = norm.div(max_norm).clamp_min_(1);
  step_.add_(1);
  for (const Range& range : ranges_) {
    // CUDA's kernel gives each block of threads 65,536 weights of one tensor, so a small network in
    // one piece would leave most of a GPU idle.
    constexpr int64_t kMostParts = 32;  // That one launch takes.
    constexpr int64_t kLeastPart = 4096;
    const int64_t part = (range.size / (kMostParts * kLeastPart) + 1) * kLeastPart;
    const auto of = [&](const at::Tensor& all) {
      return all.narrow(0, range.offset, range.size).split(part);
    };
    const std::vector<at::Tensor> weights = of(flat_);
    const auto [rate, beta1] = range.training;
    at::_fused_adam_(weights, of(gradient), of(first_moment_), of(second_moment_), {},
                     std::vector(weights.size(), step_),
                     rate == 1 ? learning_rate : learning_rate.mul(rate), beta1,
                     /*beta2=*/0.999, /*weight_decay=*/0, kAdamEpsilon, /*amsgrad=*/false,
                     /*maximize=*/false, /*grad_scale=*/excess);
  }
  return norm;
}

std::vector<Weights::Piece> Weights::PiecesOf(const Block& copy) const {
  std::vector<Piece> pieces;
  std::span<float> rest = copy.values<float>(kWeights);
  for (const Network& network : networks_) {
    for (const Parameter& parameter : network.model().parameters()) {
      pieces.push_back(
          {parameter.name, parameter.shape, rest.subspan(parameter.offset, parameter.size)});
    }
    rest = rest.subspan(network.model().size());
  }
  for (const char* name : {kFirstMoment, kSecondMoment, kStep}) {
    const std::span<float> values = copy.values<float>(name);
    pieces.push_back({name, {std::ssize(values)}, values});
  }
  return pieces;
}

absl::Status Weights::Upload() {
  RETURN_IF_ERROR(state_.Upload(lane_->stream()));
  return lane_->Finish();
}

absl::Status Weights::Initialize(uint64_t seed) {
  RETURN_IF_ERROR(lane_->Finish());
  std::ranges::fill(state_.host.packed(), std::byte{0});
  RETURN_IF_ERROR(CatchTorchErrors([&] {
    const at::Tensor flat = AsTensor(state_.host, kWeights)[0];
    int64_t offset = 0;
    for (size_t i = 0; i < networks_.size(); ++i) {
      const Model& model = networks_[i].model();
      const bool follows = model.training.rate == 0 && model.layers == networks_[0].model().layers;
      InitializeWeights(model, seed * networks_.size() + (follows ? 0 : i),
                        flat.narrow(0, offset, model.size()));
      offset += model.size();
    }
  }));
  return Upload();
}

absl::Status Weights::Load(const Arrays& arrays) {
  for (const Piece& piece : PiecesOf(state_.host)) {
    RETURN_IF_ERROR(ReadArray(arrays, piece.name, piece.shape, piece.values));
  }
  return Upload();
}

Arrays Weights::ArraysOf(const Block& copy) const {
  Arrays arrays;
  for (const Piece& piece : PiecesOf(copy)) {
    arrays[piece.name] = {piece.shape, {piece.values.begin(), piece.values.end()}};
  }
  return arrays;
}

}  // namespace rollpack
