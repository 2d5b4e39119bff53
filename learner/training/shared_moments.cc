#include "learner/training/shared_moments.h"

#include <vector>

#include "learner/kernels/normalizer.h"
#include "learner/losses/returns.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::StatusOr<SharedMoments> SharedMoments::Create(int64_t width, Launcher launcher,
                                                    RankGroup& ranks) {
  ASSIGN_OR_RETURN(Block sums,
                   launcher.Zeros({{"sums", {}, DType::kFloat64}}, SumMoments::SumsFor(width)));
  return SharedMoments(std::move(launcher), ranks, std::move(sums));
}

absl::Status SharedMoments::UpdateNormalizer(const Model& model, const Block& weights,
                                             const Block& input, const Block& counts) const {
  if (model.layers.front().type != Layer::Type::kNormalize) return absl::OkStatus();
  const std::vector<Parameter> parameters = model.parameters();
  const auto statistic = [&](size_t i) { return FloatsOf(weights) + parameters[i].offset; };
  const int64_t width = model.input.elements();
  auto* const sums = ArrayOf<double>(sums_, "sums");
  RETURN_IF_ERROR(
      launcher_.Launch(SumMoments{{ArrayOf<std::byte>(input, model.input.name), model.input.dtype},
                                  FloatsOf(counts),
                                  counts.rows(),
                                  width,
                                  statistic(0),
                                  sums},
                       width));
  RETURN_IF_ERROR(ranks_->Sum(sums_, launcher_.stream()));
  return launcher_.Launch(MergeMoments{sums, width, statistic(0), statistic(1), statistic(2)});
}

absl::Status SharedMoments::StandardizeValues(float* values, const Block& counts) const {
  auto* const sums = ArrayOf<double>(sums_, "sums");
  RETURN_IF_ERROR(
      launcher_.Launch(SumMoments{{reinterpret_cast<std::byte*>(values), DType::kFloat32},
                                  FloatsOf(counts),
                                  counts.rows(),
                                  1,
                                  nullptr,
                                  sums}));
  RETURN_IF_ERROR(ranks_->Sum(sums_, launcher_.stream()));
  return launcher_.Launch(Standardize{values, FloatsOf(counts), counts.rows(), sums},
                          Launcher::TeamsFor(counts.rows()));
}

}  // namespace rollpack
