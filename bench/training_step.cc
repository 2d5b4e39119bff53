#include "bench/training_step.h"

#include <utility>

#include <ATen/ops/cross_entropy_loss.h>
#include <torch/optim/adam.h>

#include "schema/status.h"

namespace rollpack {
namespace {

constexpr double kLearningRate = 1e-4;

absl::Status Compare(const TrainingSteps& steps, const at::Tensor& eager_weights) {
  const at::Tensor& ours = steps.weights.networks()[0].flat();
  at::Tensor start;
  RETURN_IF_ERROR(steps.lane->Run([&] { start = ours.clone(); }));
  for (int i = 0; i < 4; ++i) {
    RETURN_IF_ERROR(steps.ours());
    RETURN_IF_ERROR(steps.lane->Run(steps.eager));
  }
  double error = 0;
  RETURN_IF_ERROR(steps.lane->Run([&] {
    error = ((ours - eager_weights).norm() / (eager_weights - start).norm()).item<double>();
  }));
  if (error < 0.01) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("the two steps differ by ", error, " of their length"));
}

}  // namespace

absl::StatusOr<TrainingSteps> TrainingSteps::Create(const Model& model, int64_t rows,
                                                    std::shared_ptr<Device> device) {
  const at::TensorOptions there = at::TensorOptions().device(device->name());
  ASSIGN_OR_RETURN(std::unique_ptr<Lane> lane,
                   OpenLane(std::move(device), Device::Priority::kNormal));
  ASSIGN_OR_RETURN(Weights weights, Weights::Create({model}, *lane));
  TrainingSteps steps = {std::move(lane), std::move(weights)};
  RETURN_IF_ERROR(steps.weights.Initialize(0));

  at::Tensor obs;
  at::Tensor actions;
  at::Tensor rate;
  at::Tensor copy;
  RETURN_IF_ERROR(steps.lane->Run([&] {
    obs = at::randn({rows, model.input.elements()}, there);
    actions = at::randint(model.layers.back().outputs, {rows}, there.dtype(at::kLong));
    rate = at::full({}, kLearningRate, there);
    copy = steps.weights.networks()[0].flat().clone();
  }));
  const auto loss = [=](const Network& network) {
    return at::cross_entropy_loss(network.Forward(obs), actions);
  };

  ASSIGN_OR_RETURN(steps.ours, steps.lane->Capture([=, own = steps.weights] {
    own.Step(1, [&](int64_t /*piece*/) { return loss(own.networks()[0]); }, rate, 1e9);
  }));
  RETURN_IF_ERROR(steps.weights.Initialize(0));

  const Network network(model, copy, /*trainable=*/true);
  const auto adam = std::make_shared<torch::optim::Adam>(
      network.parameters(), torch::optim::AdamOptions(kLearningRate).eps(Weights::kAdamEpsilon));
  steps.eager = [=] {
    const std::vector<at::Tensor>& own = network.parameters();
    at::Tensor x = obs;
    for (size_t i = 0; i < own.size(); i += 2)
      x = at::linear(i == 0 ? x : x.relu_(), own[i], own[i + 1]);
    adam->zero_grad();
    at::cross_entropy_loss(x, actions).backward();
    adam->step();
  };
  RETURN_IF_ERROR(Compare(steps, copy));
  return steps;
}

}  // namespace rollpack
