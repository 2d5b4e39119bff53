#include "learner/ranks/gradient_mean.h"

#include <algorithm>

#include "learner/kernels/arrays.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr const char* kIsBuffer = "is_buffer";
constexpr const char* kBefore = "before";

}  // namespace

GradientMean::GradientMean(const OptimizerOptions& flat, RankGroup& ranks, Block contributors)
    : launcher_(flat.gradient.device(), flat.stream),
      ranks_(&ranks),
      weights_(flat.weights),
      gradient_(flat.gradient),
      contributors_(std::move(contributors)) {}

absl::StatusOr<GradientMean> GradientMean::Create(const OptimizerOptions& flat,
                                                  std::span<const Model> models, RankGroup& ranks) {
  const std::shared_ptr<Device>& device = flat.gradient.device();
  ASSIGN_OR_RETURN(Block contributors, Launcher(device, flat.stream).Zeros({{"contributors"}}, 1));
  GradientMean mean(flat, ranks, std::move(contributors));
  RETURN_IF_ERROR(mean.SetContributors(ranks.size()));
  const int64_t size = flat.gradient.rows();
  for (int64_t start = 0; const Model& model : models) {
    for (const Parameter& parameter : model.parameters()) {
      if (start >= size || parameter.trained ||
          model.layers[parameter.layer].type != Layer::Type::kUser)
        continue;
      if (!mean.buffers_) {
        ASSIGN_OR_RETURN(
            mean.buffers_,
            MirroredBlock::Create({{kIsBuffer, {}, DType::kBool}, {kBefore}}, size, device));
      }
      std::ranges::fill(mean.buffers_->host.values<bool>(kIsBuffer).subspan(
                            start + parameter.offset, parameter.size),
                        true);
    }
    start += model.size();
  }
  if (mean.buffers_) RETURN_IF_ERROR(mean.buffers_->Upload(flat.stream));
  return mean;
}

NetworkBuffers GradientMean::buffers() const {
  if (!buffers_) return {};
  return {ArrayOf<bool>(buffers_->device, kIsBuffer), ArrayOf<float>(buffers_->device, kBefore),
          FloatsOf(weights_)};
}

absl::Status GradientMean::SetContributors(int64_t ranks) const {
  return launcher_.Launch(StoreValue<float>{FloatsOf(contributors_), static_cast<float>(ranks)});
}

absl::Status GradientMean::Begin() const {
  if (!buffers_) return absl::OkStatus();
  const int64_t size = weights_.rows();
  return launcher_.Launch(
      MoveTowards{ArrayOf<float>(buffers_->device, kBefore), FloatsOf(weights_), size, 1},
      Launcher::TeamsFor(size));
}

absl::Status GradientMean::Contribute() const {
  if (!buffers_) return absl::OkStatus();
  return launcher_.Launch(PackBufferChanges{buffers(), FloatsOf(gradient_), gradient_.rows()},
                          Launcher::TeamsFor(gradient_.rows()));
}

absl::Status GradientMean::Finish() const {
  return launcher_.Launch(
      DivideGradient{buffers(), FloatsOf(gradient_), gradient_.rows(), FloatsOf(contributors_)},
      Launcher::TeamsFor(gradient_.rows()));
}

}  // namespace rollpack
