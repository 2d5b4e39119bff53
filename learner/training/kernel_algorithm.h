// What the algorithms share: choosing a batch's steps, and cutting an update into pieces.
#ifndef ROLLPACK_LEARNER_TRAINING_KERNEL_ALGORITHM_H_
#define ROLLPACK_LEARNER_TRAINING_KERNEL_ALGORITHM_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/losses/distribution.h"
#include "learner/losses/step_selection.h"
#include "learner/losses/terms.h"
#include "learner/network/action_scale.h"
#include "learner/training/mirrored_block.h"
#include "learner/training/network_pass.h"
#include "rollpack/learner/algorithm.h"
#include "rollpack/replay/worker_pool.h"

namespace rollpack {

// A subclass binds its networks in SetUp, and launches its kernels (see compute/kernel.h) between
// their forward and backward passes.
class KernelAlgorithm : public Algorithm {
 public:
  // For AlgorithmDefinition::create.
  template <typename Subclass>
  static absl::StatusOr<std::unique_ptr<Algorithm>> Create(const Workspace& workspace) {
    std::unique_ptr<KernelAlgorithm> algorithm = std::make_unique<Subclass>(workspace);
    RETURN_IF_ERROR(algorithm->SetUpSelection());
    RETURN_IF_ERROR(algorithm->SetUp());
    return algorithm;
  }

  absl::Status BeginBatch(const TrainOptions& options) final;
  absl::Status PrepareBatch() final;
  absl::Status BeginUpdate(int64_t /*version*/, int64_t /*update*/) override {
    return absl::OkStatus();
  }
  absl::Status ComputeGradient() final;
  absl::Status FinishUpdate() override { return absl::OkStatus(); }

 protected:
  explicit KernelAlgorithm(const Workspace& workspace);

  virtual absl::Status SetUp() = 0;
  // Once for each batch, when used() is known.
  virtual absl::Status ComputeTargets() { return absl::OkStatus(); }
  // Runs one of an update's learner.accumulate pieces forward, through the loss, and backward.
  virtual absl::Status Backpropagate(int64_t piece) = 0;

  // A module for a part of `spec.models[model]`, which lives as long as the algorithm.
  absl::StatusOr<Module*> AddModule(size_t model, Model::Part part = Model::Part::kWhole);
  absl::StatusOr<NetworkPass> NewPass(Module& module, const Block& block, const std::string& field,
                                      int64_t pieces, Module::Keep keep) const {
    return NetworkPass::Create(module, block, field, pieces, keep, launcher_);
  }
  // Launches a kernel that works on `rows`, and adds to terms().
  template <typename Kernel>
  absl::Status LaunchLoss(const Kernel& kernel, Team::Range rows) const {
    return launcher_.Launch(kernel, std::min(Launcher::TeamsFor(rows.end - rows.begin), kTermRows));
  }

  // Runs two independent jobs, each of which uses one pass's module and no other. On a CPU with a
  // free core they run at the same time.
  using Job = absl::FunctionRef<absl::Status()>;
  absl::Status RunBoth(const NetworkPass& first_pass, Job first, const NetworkPass& second_pass,
                       Job second);

  const Workspace& workspace() const { return workspace_; }
  const Launcher& launcher() const { return launcher_; }
  // The number of steps in a batch, including padding.
  int64_t steps() const { return steps_; }

  // All these addresses are on the device.
  template <typename T>
  T* BatchField(std::string_view name) const {
    return ArrayOf<T>(workspace_.batch, name);
  }
  LegalActions Legal(const char* mask_field) const {
    const EnvSpec& env = workspace_.env;
    return {BatchField<bool>(mask_field),
            static_cast<int32_t>(env.is_composite() ? env.mask_size() : env.actions)};
  }
  // For each step, 1 if it is to be trained on, and otherwise 0.
  const float* used() const { return FloatsOf(*used_); }
  const Block& used_block() const { return *used_; }
  // As in SelectSteps.
  int32_t* stale_rows() const { return ArrayOf<int32_t>(*scalars_, "stale_rows"); }
  BatchLimits* limits() const { return ArrayOf<BatchLimits>(*scalars_, "limits"); }
  float* terms() const { return ArrayOf<float>(workspace_.totals, Workspace::kTerms); }
  float* batch_terms() const { return ArrayOf<float>(workspace_.totals, Workspace::kBatchTerms); }

  // For an environment with continuous or composite actions: its description on the device.
  absl::StatusOr<ActionValues> UploadActionValues();
  // Queues a step that takes the batch's actions to the network's units, unless they are in them.
  absl::Status ToNetworkUnits(const ActionValues& values) const;
  // Moves each weight of the untrained copy `spec.models[copy]` a `share` of the way to its
  // model's.
  absl::Status MoveCopy(size_t copy, float share) const;

 private:
  absl::Status SetUpSelection();

  const Workspace& workspace_;
  const Launcher launcher_;
  const int64_t steps_;
  std::vector<std::unique_ptr<Module>> modules_;
  WorkerPool workers_{2};
  std::optional<Block> used_;
  std::optional<Block> scalars_;
  std::optional<MirroredBlock> action_values_;
  ActionScale action_scale_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_KERNEL_ALGORITHM_H_
