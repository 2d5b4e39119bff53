#include "learner/training/training_state.h"

#include <algorithm>
#include <utility>

#include "learner/network/initial_weights.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr const char* kWeights = "weights";
constexpr const char* kGradient = "gradient";
// These are also the names of a checkpoint's arrays.
constexpr const char* kFirstMoment = "adam.first_moment";
constexpr const char* kSecondMoment = "adam.second_moment";
constexpr const char* kStepCount = "adam.step";

std::vector<float> Concatenate(const std::vector<std::span<float>>& segments) {
  std::vector<float> values;
  for (const std::span<float> segment : segments)
    values.insert(values.end(), segment.begin(), segment.end());
  return values;
}

}  // namespace

absl::StatusOr<TrainingState> TrainingState::Create(std::vector<Model> models,
                                                    ComputeStream& compute) {
  std::vector<int64_t> offsets = {0};
  int64_t trained = 0;
  for (const Model& model : models) {
    offsets.push_back(offsets.back() + model.size());
    if (model.training.rate > 0) trained = offsets.back();
  }
  const std::string about = absl::StrCat("model.hidden gives about ", offsets.back(), " weights");
  absl::StatusOr<MirroredBlock> state = MirroredBlock::Create({{kWeights, {offsets.back()}},
                                                               {kFirstMoment, {trained}},
                                                               {kSecondMoment, {trained}},
                                                               {kStepCount}},
                                                              1, compute.device());
  RETURN_IF_ERROR(About(about, state.status()));
  absl::StatusOr<Block> gradient =
      Block::CreateOnDevice(*Spec::Create({{kGradient}}), trained, compute.device());
  RETURN_IF_ERROR(About(about, gradient.status()));
  return TrainingState(std::move(models), std::move(offsets), compute, *std::move(state),
                       *std::move(gradient));
}

TrainingState::TrainingState(std::vector<Model> models, std::vector<int64_t> offsets,
                             ComputeStream& compute, MirroredBlock state, Block gradient)
    : models_(std::move(models)),
      offsets_(std::move(offsets)),
      compute_(&compute),
      state_(std::move(state)),
      gradient_(std::move(gradient)) {}

Block TrainingState::WeightsOf(size_t model) const {
  return ValuesOf(state_.device, kWeights, offsets_[model], offsets_[model + 1] - offsets_[model]);
}

std::optional<Block> TrainingState::GradientOf(size_t model) const {
  if (models_[model].training.rate == 0) return std::nullopt;
  return ValuesOf(gradient_, kGradient, offsets_[model], offsets_[model + 1] - offsets_[model]);
}

OptimizerOptions TrainingState::ForOptimizer(double max_grad_norm, Block total_grad_norm) const {
  std::vector<OptimizerOptions::ParameterGroup> groups;
  for (size_t i = 0; offsets_[i] < trained_size(); ++i) {
    if (groups.empty() || groups.back().training != models_[i].training) {
      groups.push_back({models_[i].training, offsets_[i], 0});
    }
    groups.back().size += models_[i].size();
  }
  const auto trained = [&](const char* field) {
    return ValuesOf(state_.device, field, 0, trained_size());
  };
  return {.weights = trained(kWeights),
          .gradient = gradient_,
          .first_moment = trained(kFirstMoment),
          .second_moment = trained(kSecondMoment),
          .groups = std::move(groups),
          .step_count = ValuesOf(state_.device, kStepCount, 0, 1),
          .max_grad_norm = max_grad_norm,
          .total_grad_norm = std::move(total_grad_norm),
          .stream = compute_->stream()};
}

absl::Status TrainingState::Clear() {
  RETURN_IF_ERROR(compute_->Finish());
  std::ranges::fill(state_.host.packed(), std::byte{0});
  return Upload();
}

absl::Status TrainingState::Initialize(uint64_t seed) {
  RETURN_IF_ERROR(Clear());
  for (size_t i = 0; i < models_.size(); ++i) {
    const Model& model = models_[i];
    const size_t original =
        model.copy_of.empty()
            ? i
            : std::ranges::find(models_, model.copy_of, &Model::name) - models_.begin();
    InitializeWeights(model, seed * models_.size() + original,
                      state_.host.values<float>(kWeights).subspan(offsets_[i], model.size()));
  }
  return Upload();
}

absl::Status TrainingState::Load(const Arrays& arrays) {
  for (const SavedArray& array : SavedArraysOf(state_.host)) {
    std::vector<float> values = Concatenate(array.segments);
    RETURN_IF_ERROR(ReadArray(arrays, array.name, array.shape, values));
    for (auto next = values.begin(); const std::span<float> segment : array.segments) {
      std::copy_n(std::exchange(next, next + std::ssize(segment)), segment.size(), segment.begin());
    }
  }
  return Upload();
}

Arrays TrainingState::ArraysOf(const Block& copy) const {
  Arrays arrays;
  for (const SavedArray& array : SavedArraysOf(copy))
    arrays[array.name] = {array.shape, Concatenate(array.segments)};
  return arrays;
}

// Each parameter is an array of its own. Each of Adam's moments is one array, without the gaps.
std::vector<TrainingState::SavedArray> TrainingState::SavedArraysOf(const Block& copy) const {
  std::vector<SavedArray> arrays;
  SavedArray first = {kFirstMoment, {0}, {}};
  SavedArray second = {kSecondMoment, {0}, {}};
  for (size_t i = 0; i < models_.size(); ++i) {
    for (const Parameter& parameter : models_[i].parameters()) {
      const auto segment_of = [&](const std::string& field) {
        return copy.values<float>(field).subspan(offsets_[i] + parameter.offset, parameter.size);
      };
      arrays.push_back({parameter.name, parameter.shape, {segment_of(kWeights)}});
      if (offsets_[i] >= trained_size()) continue;
      for (SavedArray* moment : {&first, &second}) {
        moment->shape[0] += parameter.size;
        moment->segments.push_back(segment_of(moment->name));
      }
    }
  }
  arrays.insert(arrays.end(), {first, second, {kStepCount, {1}, {copy.values<float>(kStepCount)}}});
  return arrays;
}

absl::Status TrainingState::Upload() {
  RETURN_IF_ERROR(state_.Upload(compute_->stream()));
  return compute_->Finish();
}

}  // namespace rollpack
