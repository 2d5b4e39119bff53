// A chain of an encoder, a memory and a head, against LibTorch's own cells and autograd.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gru_cell.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm_cell.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>

#include "learner/training/network_pass.h"
#include "tests/learner/fixture.h"

namespace rollpack {
namespace {

class MemoryTest : public testing::TestWithParam<std::string> {};

TEST_P(MemoryTest, OutputsStatesAndGradientsAreThoseOfLibTorch) {
  constexpr int64_t kSequences = 5;
  constexpr int64_t kUnits = 7;
  const Model model = Must(Model::Create(
      "m", {"obs", {3}}, {.hidden = {6}, .memory = GetParam(), .memory_size = kUnits}, 2, 1));
  const Launcher launcher(Must(Device::Open("cpu")), nullptr);
  const auto view = [](float* values, at::IntArrayRef shape) {
    return at::from_blob(values, shape);
  };
  at::Generator generator = at::detail::createCPUGenerator(0);
  const auto normal = [&](float* values, at::IntArrayRef shape) {
    return view(values, shape).copy_(at::randn(shape, generator) / 2).clone();
  };
  const Block weights = Must(launcher.Zeros({{"weights"}}, model.size()));
  const Block gradient = Must(launcher.Zeros({{"gradient"}}, model.size()));
  const Block input = Must(launcher.Zeros({{"obs", {kLength, 3}}}, kSequences));
  DefaultBackend backend;
  const auto module = Must(backend.CreateModule({model, Model::Part::kWhole, weights, gradient}));
  const NetworkPass pass =
      Must(NetworkPass::Create(*module, input, "obs", 2, Module::Keep::kForWeights, launcher));

  std::vector<at::Tensor> w;
  for (const Parameter& one : model.parameters())
    w.push_back(normal(FloatsOf(weights) + one.offset, one.shape).requires_grad_());
  const at::Tensor x = normal(FloatsOf(input), {kSequences, kLength, 3});
  const at::Tensor dy = normal(pass.output_gradient(), {kSequences, kLength, 2});
  at::Tensor state = normal(pass.state(), {kSequences, model.state_size()});
  for (const int64_t row : {0, 7, 8, 14, 21}) pass.is_first()[row] = true;
  for (const int64_t piece : {0, 1}) {
    Must(pass.Forward(piece));
    Must(pass.Backward(piece));
  }

  const at::Tensor goes_on = ~at::from_blob(pass.is_first(), {kSequences, kLength, 1}, at::kBool);
  std::vector<at::Tensor> outputs;
  for (int64_t t = 0; t < kLength; ++t) {
    const at::Tensor features = at::linear(x.select(1, t), w[0], w[1]).tanh();
    state = state * goes_on.select(1, t);
    if (GetParam() == "gru") {
      state = at::gru_cell(features, state, w[2], w[4], w[3], w[5]);
    } else {
      const auto [h, c] = at::lstm_cell(features, state.chunk(2, 1), w[2], w[4], w[3], w[5]);
      state = at::cat({h, c}, 1);
    }
    outputs.push_back(at::linear(state.narrow(1, 0, kUnits), w[6], w[7]));
  }
  const at::Tensor y = at::stack(outputs, 1);
  EXPECT_TRUE(view(FloatsOf(pass.output_block()), y.sizes()).allclose(y, 1e-4, 1e-5));
  EXPECT_TRUE(view(pass.state(), state.sizes()).allclose(state, 1e-4, 1e-5));
  const std::vector<at::Tensor> expected = torch::autograd::grad({y}, w, {dy});
  for (size_t i = 0; const Parameter& one : model.parameters()) {
    EXPECT_TRUE(
        view(FloatsOf(gradient) + one.offset, one.shape).allclose(expected[i++], 1e-4, 1e-5))
        << one.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Cells, MemoryTest, testing::Values("lstm", "gru"));

}  // namespace
}  // namespace rollpack
