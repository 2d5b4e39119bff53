#include "learner/training/kernel_algorithm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "learner/losses/action_heads.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

int64_t StepsIn(const Block& batch) {
  return std::ssize(batch.values<int64_t>(fields::kPolicyVersion));
}

}  // namespace

KernelAlgorithm::KernelAlgorithm(const Workspace& workspace)
    : workspace_(workspace),
      launcher_(workspace.batch.device(), workspace.stream),
      steps_(StepsIn(workspace.batch)) {}

absl::Status KernelAlgorithm::SetUpSelection() {
  ASSIGN_OR_RETURN(used_, launcher_.Zeros({{"used"}}, steps_));
  ASSIGN_OR_RETURN(scalars_, launcher_.Zeros({{"limits", {sizeof(BatchLimits)}, DType::kUint8},
                                              {"stale_rows", {}, DType::kInt32}},
                                             1));
  return launcher_.Clear(workspace_.batch);
}

absl::Status KernelAlgorithm::BeginBatch(const TrainOptions& options) {
  return launcher_.Launch(
      StoreValue<BatchLimits>{limits(),
                              {options.version, options.oldest_version, options.max_steps,
                               static_cast<float>(options.fraction_done)}});
}

absl::Status KernelAlgorithm::PrepareBatch() {
  const int64_t windows = workspace_.batch.rows();
  RETURN_IF_ERROR(launcher_.Launch(
      SelectSteps{limits(), windows, steps_ / windows, BatchField<int64_t>(fields::kPolicyVersion),
                  BatchField<bool>("valid"), FloatsOf(*used_),
                  ArrayOf<int64_t>(workspace_.totals, Workspace::kStepCounts), stale_rows()}));
  return ComputeTargets();
}

absl::Status KernelAlgorithm::ComputeGradient() {
  for (int64_t piece = 0; piece < workspace_.config.learner.accumulate; ++piece)
    RETURN_IF_ERROR(Backpropagate(piece));
  return absl::OkStatus();
}

absl::Status KernelAlgorithm::RunBoth(const NetworkPass& first_pass, Job first,
                                      const NetworkPass& second_pass, Job second) {
  std::array<absl::Status, 2> results;
  const auto run = [&](int64_t job, int64_t end) {
    for (; job < end; ++job) results[job] = job == 0 ? first() : second();
  };
  first_pass.IsWorthAThread() && second_pass.IsWorthAThread() ? workers_.RunLongItems(2, run)
                                                              : run(0, 2);
  return results[0].ok() ? results[1] : results[0];
}

absl::StatusOr<ActionValues> KernelAlgorithm::UploadActionValues() {
  const EnvSpec& env = workspace_.env;
  action_scale_ = ActionScale::For(workspace_.spec.models[0], env);
  ASSIGN_OR_RETURN(action_values_,
                   MirroredBlock::Create({{"centre"}, {"scale"}, {"choices", {}, DType::kInt32}},
                                         env.actions, workspace_.batch.device()));
  const auto& [host, device] = *action_values_;
  std::ranges::copy(action_scale_.centre, host.values<float>("centre").begin());
  std::ranges::copy(action_scale_.scale, host.values<float>("scale").begin());
  std::ranges::copy(env.choices, host.values<int32_t>("choices").begin());
  RETURN_IF_ERROR(action_values_->Upload(workspace_.stream));
  return ActionValues::For(env, ArrayOf<int32_t>(device, "choices"));
}

absl::Status KernelAlgorithm::ToNetworkUnits(const ActionValues& values) const {
  if (!action_scale_.changes_actions) return absl::OkStatus();
  float log_volume = 0;
  for (const float scale : action_scale_.scale) log_volume += std::log(scale);
  const Block& device = action_values_->device;
  return launcher_.Launch(
      RescaleActions{BatchField<float>(fields::kAction), BatchField<float>(fields::kLogProb),
                     steps_, values.size, ArrayOf<float>(device, "centre"),
                     ArrayOf<float>(device, "scale"), log_volume},
      Launcher::TeamsFor(steps_));
}

absl::Status KernelAlgorithm::MoveCopy(size_t copy, float share) const {
  const std::vector<Model>& models = workspace_.spec.models;
  const Block& from =
      workspace_
          .weights[std::ranges::find(models, models[copy].copy_of, &Model::name) - models.begin()];
  return launcher_.Launch(
      MoveTowards{FloatsOf(workspace_.weights[copy]), FloatsOf(from), from.rows(), share},
      Launcher::TeamsFor(from.rows()));
}

absl::StatusOr<Module*> KernelAlgorithm::AddModule(size_t model, Model::Part part) {
  ASSIGN_OR_RETURN(std::unique_ptr<Module> module, workspace_.CreateModule(model, part));
  return modules_.emplace_back(std::move(module)).get();
}

}  // namespace rollpack
