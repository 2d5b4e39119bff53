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

absl::StatusOr<Weights> Weights::Create(std::vector<Model> models, Lane& lane) {
  int64_t size = 0;
  for (const Model& model : models) size += model.size();
  absl::StatusOr<Mirror> state =
      Mirror::Create({{kWeights, {size}}, {kFirstMoment, {size}}, {kSecondMoment, {size}}, {kStep}},
                     1, lane.device());
  RETURN_IF_ERROR(About(absl::StrCat("model.hidden gives ", size, " weights"), state.status()));
  return Weights(std::move(models), lane, *std::move(state));
}

Weights::Weights(std::vector<Model> models, Lane& lane, Mirror state)
    : models_(std::move(models)),
      lane_(&lane),
      state_(std::move(state)),
      flat_(AsTensor(state_.device, kWeights)[0]),
      first_moment_(AsTensor(state_.device, kFirstMoment)[0]),
      second_moment_(AsTensor(state_.device, kSecondMoment)[0]),
      step_(AsTensor(state_.device, kStep)[0]) {
  int64_t offset = 0;
  for (const Model& model : models_) {
    const Network& network =
        networks_.emplace_back(model, flat_.narrow(0, offset, model.size()), /*trainable=*/true);
    parameters_.insert(parameters_.end(), network.parameters().begin(), network.parameters().end());
    offset += model.size();
  }
}

at::Tensor Weights::Step(const at::Tensor& loss, const at::Tensor& learning_rate,
                         double max_norm) const {
  std::vector<at::Tensor> pieces = torch::autograd::grad({loss}, parameters_);
  for (at::Tensor& piece : pieces) piece = piece.reshape(-1);
  const at::Tensor gradient = at::cat(pieces);
  at::Tensor norm = gradient.norm();
  gradient.div_(norm.add(1e-6).div_(max_norm).clamp_min_(1));
  step_.add_(1);
  at::_fused_adam_({flat_}, {gradient}, {first_moment_}, {second_moment_}, {}, {step_},
                   learning_rate, /*beta1=*/0.9, /*beta2=*/0.999, /*weight_decay=*/0, kAdamEpsilon,
                   /*amsgrad=*/false, /*maximize=*/false);
  return norm;
}

std::vector<Weights::Piece> Weights::Pieces() const {
  std::vector<Piece> pieces;
  std::span<float> rest = state_.host.values<float>(kWeights);
  for (const Model& model : models_) {
    for (const Parameter& parameter : model.parameters()) {
      pieces.push_back(
          {parameter.name, parameter.shape, rest.subspan(parameter.offset, parameter.size)});
    }
    rest = rest.subspan(model.size());
  }
  for (const char* name : {kFirstMoment, kSecondMoment, kStep}) {
    const std::span<float> values = state_.host.values<float>(name);
    pieces.push_back({name, {std::ssize(values)}, values});
  }
  return pieces;
}

absl::Status Weights::Upload() {
  RETURN_IF_ERROR(state_.Upload(lane_->stream()));
  return lane_->Finish();
}

absl::Status Weights::Initialize(uint64_t seed) {
  std::ranges::fill(state_.host.packed(), std::byte{0});
  RETURN_IF_ERROR(CatchTorchErrors([&] {
    const at::Tensor flat = AsTensor(state_.host, kWeights)[0];
    int64_t offset = 0;
    for (size_t i = 0; i < models_.size(); ++i) {
      InitializeWeights(models_[i], seed * models_.size() + i,
                        flat.narrow(0, offset, models_[i].size()));
      offset += models_[i].size();
    }
  }));
  return Upload();
}

absl::Status Weights::Load(const Arrays& arrays) {
  for (const Piece& piece : Pieces()) {
    const auto saved = arrays.find(piece.name);
    if (saved == arrays.end() || saved->second.shape != piece.shape ||
        saved->second.values.size() != piece.on_host.size()) {
      return Invalid("the checkpoint's ", piece.name, " is missing or does not fit the model");
    }
    std::ranges::copy(saved->second.values, piece.on_host.begin());
  }
  return Upload();
}

absl::StatusOr<Arrays> Weights::Save() const {
  RETURN_IF_ERROR(state_.Download(lane_->stream()));
  RETURN_IF_ERROR(lane_->Finish());
  Arrays arrays;
  for (const Piece& piece : Pieces()) {
    arrays[piece.name] = {piece.shape, {piece.on_host.begin(), piece.on_host.end()}};
  }
  return arrays;
}

}  // namespace rollpack
