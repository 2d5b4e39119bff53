#include "bench/learner/training_step.h"

#include <utility>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <torch/optim/adam.h>

#include "bench/learner/cross_entropy.h"
#include "learner/network/torch/layers.h"
#include "learner/network/torch/tensors.h"
#include "learner/network/torch/torch_backend.h"
#include "learner/training/network_pass.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr double kLearningRate = 1e-4;
constexpr const char* kLabel = "label";
constexpr double kMaxDifference = 0.01;
constexpr uint64_t kBatchesToTry = 3;

// How far apart the two versions' weights are after a few steps, as a share of the way they moved.
absl::StatusOr<double> Difference(const TrainingSteps& steps, const at::Tensor& eager_weights) {
  at::Tensor start;
  RETURN_IF_ERROR(steps.torch_compute->Run([&] {
    start = eager_weights.clone();
    return absl::OkStatus();
  }));
  for (int i = 0; i < 4; ++i) {
    RETURN_IF_ERROR(steps.ours());
    RETURN_IF_ERROR(steps.eager());
  }
  RETURN_IF_ERROR(steps.compute->Finish());
  double difference = 0;
  RETURN_IF_ERROR(steps.torch_compute->Run([&] {
    const at::Tensor ours = TensorOf(steps.state.WeightsOf(0));
    difference = ((ours - eager_weights).norm() / (eager_weights - start).norm()).item<double>();
    return absl::OkStatus();
  }));
  return difference;
}

void FillBatch(const Model& model, const Block& batch, uint64_t seed) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  const at::Tensor obs = AsTensor(batch, model.input.name);
  obs.copy_(at::randn(obs.sizes(), generator));
  AsTensor(batch, kLabel)
      .copy_(at::randint(model.layers.back().outputs, {batch.rows()}, generator, at::kLong));
}

absl::StatusOr<ComputeStream::Work> OurStep(const Model& model, const Block& batch,
                                            const TrainingSteps& steps, Backend& backend) {
  const Launcher launcher(batch.device(), steps.compute->stream());
  ASSIGN_OR_RETURN(const std::shared_ptr<Module> module,
                   backend.CreateModule({model, Model::Part::kWhole, steps.state.WeightsOf(0),
                                         steps.state.GradientOf(0), steps.compute->stream()}));
  ASSIGN_OR_RETURN(const NetworkPass pass,
                   NetworkPass::Create(*module, batch, model.input.name, 1,
                                       Module::Keep::kForWeights, launcher));
  ASSIGN_OR_RETURN(const Block grad_norm, launcher.Zeros({{"grad_norm"}}, 1));
  ASSIGN_OR_RETURN(const Optimizer optimizer,
                   Optimizer::Create(steps.state.ForOptimizer(1e9, grad_norm)));
  RETURN_IF_ERROR(optimizer.SetLearningRate(kLearningRate));
  const LegalActions all = {nullptr, static_cast<int32_t>(model.layers.back().outputs)};
  const CrossEntropy loss = {batch.rows(),
                             {ArrayOf<int64_t>(batch, kLabel), all, nullptr},
                             pass.outputs(),
                             pass.output_gradient()};
  return [module, pass, optimizer, launcher, loss] {
    RETURN_IF_ERROR(pass.Forward(0));
    RETURN_IF_ERROR(launcher.Launch(loss, Launcher::TeamsFor(loss.rows)));
    RETURN_IF_ERROR(pass.Backward(0));
    return optimizer.Step();
  };
}

ComputeStream::Work EagerStep(const Model& model, const Block& batch, const at::Tensor& weights) {
  const TorchLayers network(model, weights, /*trainable=*/true);
  const auto adam = std::make_shared<torch::optim::Adam>(
      network.parameters(), torch::optim::AdamOptions(kLearningRate).eps(AdamStep::kEpsilon));
  return
      [network, adam, obs = AsTensor(batch, model.input.name), labels = AsTensor(batch, kLabel)] {
        const std::vector<at::Tensor>& own = network.parameters();
        at::Tensor x = obs;
        for (size_t i = 0; i < own.size(); i += 2)
          x = at::linear(i == 0 ? x : x.relu_(), own[i], own[i + 1]);
        adam->zero_grad();
        at::cross_entropy_loss(x, labels).backward();
        adam->step();
        return absl::OkStatus();
      };
}

}  // namespace

absl::StatusOr<TrainingSteps> TrainingSteps::Create(const Model& model, int64_t rows,
                                                    const std::shared_ptr<Device>& device,
                                                    Backend& backend) {
  ASSIGN_OR_RETURN(std::unique_ptr<ComputeStream> compute,
                   backend.CreateStream(device, Device::Priority::kNormal));
  ASSIGN_OR_RETURN(std::unique_ptr<ComputeStream> torch_compute,
                   TorchBackend().CreateStream(device, Device::Priority::kNormal));
  ASSIGN_OR_RETURN(TrainingState state, TrainingState::Create({model}, *compute));
  TrainingSteps steps = {std::move(compute), std::move(torch_compute), std::move(state)};
  RETURN_IF_ERROR(steps.state.Initialize(0));
  ASSIGN_OR_RETURN(const Block batch, Launcher(device, steps.compute->stream())
                                          .Zeros({model.input, {kLabel, {}, DType::kInt64}}, rows));
  ComputeStream::Work step;
  RETURN_IF_ERROR(steps.compute->Run([&] {
    ASSIGN_OR_RETURN(step, OurStep(model, batch, steps, backend));
    return absl::OkStatus();
  }));
  ASSIGN_OR_RETURN(steps.ours, steps.compute->Capture(step));

  // Rounding can put a ReLU's input on different sides of 0 in the two versions, and Adam magnifies
  // that. So two correct steps differ on a rare batch, whereas a wrong step differs on every batch.
  double difference = 0;
  for (uint64_t seed = 1; seed <= kBatchesToTry; ++seed) {
    RETURN_IF_ERROR(steps.state.Initialize(0));
    at::Tensor eager_weights;
    RETURN_IF_ERROR(steps.torch_compute->Run([&] {
      FillBatch(model, batch, seed);
      eager_weights = TensorOf(steps.state.WeightsOf(0)).clone();
      step = EagerStep(model, batch, eager_weights);
      return steps.torch_compute->Finish();
    }));
    steps.eager = [step, &stream = *steps.torch_compute] { return stream.Run(step); };
    ASSIGN_OR_RETURN(difference, Difference(steps, eager_weights));
    if (difference < kMaxDifference) return steps;
  }
  return absl::InternalError(
      absl::StrCat("the two steps differ by ", difference, " of their length"));
}

}  // namespace rollpack
