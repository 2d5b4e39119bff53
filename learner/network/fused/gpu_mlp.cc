// The fused MLP on a GPU: one launch forward, and two backward.

#include "learner/kernels/gpu_mlp.h"

#include <algorithm>
#include <memory>

#include "learner/kernels/arrays.h"
#include "learner/network/fused/fused_mlp.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class GpuMlp final : public FusedMlp {
 public:
  explicit GpuMlp(const ModuleOptions& options) : FusedMlp(options) {}

 private:
  // Each team of the backward pass has a whole gradient of its own.
  static constexpr int64_t kMaxBackwardTeams = 128;
  static constexpr int64_t kMaxTeamGradientFloats = int64_t{1} << 24;

  static int64_t TeamsFor(int64_t rows) { return (rows + kTeamRows - 1) / kTeamRows; }

  int64_t KeptFloats(int64_t rows) const override { return rows * mlp().activations; }

  absl::Status RunForward(const ForwardCall& call) override {
    const int64_t teams = launcher().TeamsLaunched(TeamsFor(call.rows));
    MlpForward kernel = {mlp(),     weights(),   call.input, call.output,
                         call.rows, call.needed, call.kept,  call.kept != nullptr};
    if (!kernel.keeps) {
      ASSIGN_OR_RETURN(kernel.activations,
                       passing_.AtLeast(KeptFloats(teams * kTeamRows), launcher()));
    }
    return launcher().Launch(kernel, teams);
  }

  absl::Status RunBackward(const BackwardCall& call) override {
    const int64_t begin = mlp().gradient_begin;
    const int64_t size = mlp().gradient_end - begin;
    const int64_t teams = launcher().TeamsLaunched(
        std::min({TeamsFor(call.rows), kMaxBackwardTeams, kMaxTeamGradientFloats / size}));
    ASSIGN_OR_RETURN(float* const deltas,
                     deltas_.AtLeast(2 * teams * kTeamRows * mlp().widest, launcher()));
    // The kernel never writes the gaps or the untrained values, so they stay 0.
    ASSIGN_OR_RETURN(float* const sums, team_gradients_.AtLeast(teams * size, launcher()));
    RETURN_IF_ERROR(launcher().Launch(
        MlpBackward{mlp(), weights(), call.kept, call.output_gradient, call.rows, call.needed,
                    deltas, call.gradient != nullptr ? sums : nullptr, call.input_gradient},
        teams));
    if (call.gradient == nullptr) return absl::OkStatus();
    return launcher().Launch(
        SumArrays{call.gradient + begin, sums, size, call.rows > 0 ? teams : 0, size, !call.adds},
        Launcher::TeamsFor(size));
  }

  Scratch passing_;  // The activations of a Forward that keeps none.
  Scratch deltas_;
  Scratch team_gradients_;
};

}  // namespace

std::unique_ptr<Module> FusedMlp::CreateForGpu(const ModuleOptions& options) {
  return std::make_unique<GpuMlp>(options);
}

}  // namespace rollpack
