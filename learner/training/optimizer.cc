#include "learner/training/optimizer.h"

#include "learner/kernels/arrays.h"
#include "rollpack/schema/status.h"

namespace rollpack {

Optimizer::Optimizer(OptimizerOptions options, Launcher launcher, Block scratch)
    : options_(std::move(options)), launcher_(std::move(launcher)), scratch_(std::move(scratch)) {}

absl::StatusOr<Optimizer> Optimizer::Create(OptimizerOptions options) {
  if (options.groups.size() > AdamStep::kMaxGroups)
    return Invalid("the optimizer takes ", AdamStep::kMaxGroups, " groups of settings at most");
  Launcher launcher(options.weights.device(), options.stream);
  ASSIGN_OR_RETURN(Block scratch,
                   launcher.Zeros({{"rate"}, {"squares", {Team::kMaxCount}, DType::kFloat64}}, 1));
  return Optimizer(std::move(options), std::move(launcher), std::move(scratch));
}

absl::Status Optimizer::SetLearningRate(double rate) const {
  return launcher_.Launch(
      StoreValue<float>{ArrayOf<float>(scratch_, "rate"), static_cast<float>(rate)});
}

absl::Status Optimizer::Step() const {
  constexpr int64_t kWeightsPerThread = 4;
  const int64_t size = options_.gradient.rows();
  const int32_t teams = launcher_.TeamsLaunched(Launcher::TeamsFor(size / kWeightsPerThread));
  auto* const squares = ArrayOf<double>(scratch_, "squares");
  RETURN_IF_ERROR(launcher_.Launch(
      MeasureGradient{FloatsOf(options_.gradient), size, squares, FloatsOf(options_.step_count)},
      teams));

  AdamStep step = {.weights = FloatsOf(options_.weights),
                   .gradient = FloatsOf(options_.gradient),
                   .first_moment = FloatsOf(options_.first_moment),
                   .second_moment = FloatsOf(options_.second_moment),
                   .groups = {},
                   .group_count = 0,
                   .squares = squares,
                   .square_count = teams,
                   .step_count = FloatsOf(options_.step_count),
                   .learning_rate = ArrayOf<float>(scratch_, "rate"),
                   .max_grad_norm = static_cast<float>(options_.max_grad_norm),
                   .total_grad_norm = FloatsOf(options_.total_grad_norm)};
  for (const auto& [training, offset, weights] : options_.groups) {
    step.groups[step.group_count++] = {offset, weights, static_cast<float>(training.rate),
                                       static_cast<float>(training.beta1)};
  }
  return launcher_.Launch(step, teams);
}

}  // namespace rollpack
