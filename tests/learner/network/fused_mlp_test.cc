// Each implementation of the fused MLP, against LibTorch.

#include "learner/network/fused/fused_mlp.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adam.h>

#include "learner/network/fused/simd_tile_operations.h"
#include "learner/network/torch/layers.h"
#include "learner/network/torch/tensors.h"
#include "tests/learner/fixture.h"

namespace rollpack {
namespace {

// The code of AVX-512, compiled for any processor.
struct SixteenLanes {
  using Vector = float __attribute__((vector_size(64)));
  static constexpr int kBlockVectors = 4;
};

// The parameter names an instruction set, or "gpu_kernels" on the host, or "cuda".
class FusedMlpTest : public OnEachDevice {
 protected:
  using Keep = Module::Keep;

  void SetUp() override {
    if (GetParam() == "cuda") OnEachDevice::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    on_ = GetParam() == "cuda" ? device() : Must(Device::Open("cpu"));
    compute_ = Must(DefaultBackend().CreateStream(on_, Device::Priority::kNormal));
    if (GetParam() == "cuda" || GetParam() == "gpu_kernels") return;
    operations_ = SimdTileOperations<SixteenLanes>::Named("sixteen_lanes");
    for (const TileOperations& supported : SupportedTileOperations()) {
      if (supported.name == GetParam()) operations_ = supported;
    }
    if (operations_->name != GetParam()) GTEST_SKIP() << "this processor has no " << GetParam();
  }

  std::unique_ptr<Module> Create(const Model& model, Model::Part part, const Block& weights,
                                 const Block& gradient, int64_t threads = 1) {
    const ModuleOptions options = {model, part, weights, gradient, compute_->stream()};
    EXPECT_TRUE(FusedMlp::Runs(options));
    return operations_ ? FusedMlp::CreateForCpu(options, *operations_, threads)
                       : FusedMlp::CreateForGpu(options);
  }

  Block Upload(const Field& field, const at::Tensor& values) {
    const MirroredBlock block = Must(MirroredBlock::Create({field}, values.size(0), on_));
    TensorOf(block.host).copy_(values.detach());
    Must(block.Upload(compute_->stream()));
    Must(compute_->Finish());
    return block.device;
  }
  at::Tensor Download(const Block& block) {
    const Block host = Must(Block::Create(block.spec(), block.rows(), on_));
    Must(block.CopyTo(host, compute_->stream()));
    Must(compute_->Finish());
    return TensorOf(host).clone();
  }
  void Run(const ComputeStream::Work& work) { Must(compute_->Run(work)); }
  at::Tensor Normal(at::IntArrayRef shape) { return at::randn(shape, generator_); }

  // Weights with no zeros, and positive variances.
  at::Tensor RandomWeights(const Model& model) {
    const at::Tensor weights = at::zeros(model.size());
    for (const Parameter& parameter : model.parameters()) {
      const at::Tensor values = Normal({parameter.size}) / std::sqrt(parameter.shape.back());
      weights.narrow(0, parameter.offset, parameter.size)
          .copy_(parameter.name.ends_with("variance") ? values.square() + 0.5 : values);
    }
    return weights;
  }

  static at::Tensor FlatGradient(const TorchLayers& layers) {
    const at::Tensor flat = at::zeros(layers.model().size());
    for (size_t i = 0; const Parameter& parameter : layers.model().parameters()) {
      const at::Tensor& gradient = layers.parameters()[i++].grad();
      if (gradient.defined())
        flat.narrow(0, parameter.offset, parameter.size).copy_(gradient.view(-1));
    }
    return flat;
  }

  static float Error(const at::Tensor& got, const at::Tensor& expected) {
    return ((got - expected).abs().max() / expected.abs().max().clamp_min(1e-3)).item<float>();
  }

  void ExpectAsLibTorch(const Model& model, int64_t rows, int64_t threads = 1) {
    SCOPED_TRACE(absl::StrCat(rows, " rows of ", model.Json()));
    const TorchLayers layers(model, RandomWeights(model), /*trainable=*/true);
    const at::Tensor x = Normal({rows, model.input.elements()});
    if (model.layers[0].type == Layer::Type::kNormalize) x[0][0] = 1e3;  // It is clipped.
    x.requires_grad_();
    const at::Tensor y = layers.Forward(x);
    const at::Tensor dy = Normal(y.sizes());
    y.backward(dy);

    const Block gradient = Upload({"gradient"}, Normal({model.size()}));
    const auto module =
        Create(model, Model::Part::kWhole, Upload({"weights"}, layers.flat()), gradient, threads);
    const Block input = Upload(model.input, x);
    const Block other_input = Upload(model.input, x * NAN);
    const Block output = Upload(module->output(), dy);
    const Block output_gradient = Upload(module->output(), dy);
    const Block input_gradient = Upload(model.input, x);
    using enum Module::WeightGradient;
    for (const auto& [mode, times] : {std::pair{kWrite, 1}, {kAdd, 2}, {kLeave, 2}}) {
      Run([&] { return module->Forward({input, output, Keep::kForInputAndWeights}); });
      EXPECT_LT(Error(Download(output), y), 2e-5);
      Run([&] { return module->Forward({other_input, output}); });
      EXPECT_TRUE(Download(output).select(1, 0).isnan().all().item<bool>());
      const Module::BackwardArguments arguments = {output_gradient, mode, input_gradient};
      Run([&] { return module->Backward(arguments); });
      EXPECT_LT(Error(Download(gradient), times * FlatGradient(layers)), 2e-5);
      EXPECT_LT(Error(Download(input_gradient), x.grad()), 2e-5);
    }
    EXPECT_TRUE(Fails(module->Backward({output_gradient}), "needs a Forward"));
  }

  static Model MlpOf(int64_t inputs, const Config::Model& config, int64_t outputs,
                     bool normalize = false) {
    return Must(Model::Create("policy", {"obs", {inputs}}, config, outputs, 1, normalize));
  }

  std::shared_ptr<Device> on_;
  std::unique_ptr<ComputeStream> compute_;

 private:
  std::optional<TileOperations> operations_;
  at::Generator generator_ = at::detail::createCPUGenerator(0);
};
INSTANTIATE_TEST_SUITE_P(Devices, FusedMlpTest,
                         testing::Values("avx512", "sixteen_lanes", "avx2", "portable",
                                         "gpu_kernels", "cuda"),
                         [](const auto& way) { return way.param; });

// The sizes lie on both sides of a vector, a block of sums and a tile of rows.
TEST_P(FusedMlpTest, OutputsAndGradientsAreLibTorchsOnOddSizes) {
  for (const int64_t rows : {1, 17, 64, 131}) {
    ExpectAsLibTorch(MlpOf(1, {.hidden = {}}, 1), rows);
    ExpectAsLibTorch(MlpOf(4, {{64, 64}, "tanh"}, 2), rows);
    ExpectAsLibTorch(MlpOf(19, {{7, 83, 1, 33}, "relu"}, 17), rows);
    ExpectAsLibTorch(MlpOf(37, {{15}, "tanh"}, 5, /*normalize=*/true), rows);
  }
}

TEST_P(FusedMlpTest, AWideInputAndOnACpuAWideLayerAreLibTorchs) {
  ExpectAsLibTorch(MlpOf(517, {{GetParam() == "cuda" ? 256 : 515, 9}, "tanh"}, 2), 20);
}

TEST_P(FusedMlpTest, DuellingAndGaussianLayersAreLibTorchs) {
  for (const Layer& tail : {Layer{Layer::Type::kDuelling, 5, 4}, {Layer::Type::kGaussian, 5, 10}}) {
    Model model = MlpOf(3, {{9}, "tanh"}, 5);
    model.layers.push_back(tail);
    ExpectAsLibTorch(model, 70);
  }
}

// On a CPU the first call has several shards. On a GPU each team takes several turns at the second.
TEST_P(FusedMlpTest, ManyRowsAreSharedOut) {
  ExpectAsLibTorch(MlpOf(101, {{200}, "tanh"}, 3), 777, /*threads=*/3);
  ExpectAsLibTorch(MlpOf(3, {{5}, "tanh"}, 2), 4500, /*threads=*/3);
}

TEST_P(FusedMlpTest, TanhIsAccurateOverItsWholeRange) {
  const Model model = MlpOf(1, {{1}, "tanh"}, 1);
  const at::Tensor weights =
      at::zeros(model.size()).index_fill(0, at::tensor({int64_t{0}, int64_t{8}}), 1);
  const at::Tensor sizes = at::cat({at::logspace(-20, 20, 200), at::linspace(0.01, 10, 1000)});
  const at::Tensor x = at::cat({sizes, -sizes}).unsqueeze(1);
  const Block block = Upload({"weights"}, weights);
  const auto module = Create(model, Model::Part::kWhole, block, block);
  const Module::ForwardArguments arguments = {Upload(model.input, x), Upload(module->output(), x)};
  Run([&] { return module->Forward(arguments); });
  EXPECT_LT((Download(arguments.output) / x.to(at::kDouble).tanh() - 1).abs().max().item<double>(),
            1e-6);
}

TEST_P(FusedMlpTest, ReadsInputsOfEveryTypeAndOnlyTheNeededRows) {
  for (int type = 0; type <= static_cast<int>(DType::kFloat64); ++type) {
    Model model = MlpOf(3, {{5}, "relu"}, 2);
    model.input.dtype = static_cast<DType>(type);
    const at::Tensor weights = RandomWeights(model);
    const bool is_unsigned = std::string_view(NameOf(model.input.dtype)).starts_with('u');
    const Block input =
        Upload(model.input, is_unsigned ? Normal({40, 3}).abs() * 50 : Normal({40, 3}) * 20);
    const at::Tensor expected = TorchLayers(model, weights, false).Forward(Download(input));
    const Block block = Upload({"weights"}, weights);
    const auto module = Create(model, Model::Part::kWhole, block, block);
    const Block count = Upload({"count", {}, DType::kInt32}, at::tensor({123}));
    const Module::ForwardArguments arguments = {
        .input = input,
        .output = Upload(module->output(), at::zeros({40, 2})),
        .needed = {ArrayOf<int32_t>(count, "count"), 100}};
    Run([&] { return module->Forward(arguments); });
    const at::Tensor got = Download(arguments.output);
    EXPECT_LT(Error(got.narrow(0, 0, 23), expected.narrow(0, 0, 23)), 2e-5)
        << NameOf(model.input.dtype);
    EXPECT_EQ(got.narrow(0, 23, 17).abs().max().item<float>(), 0);
  }
}

TEST_P(FusedMlpTest, AHundredUpdatesMatchLibTorchsAdamWithClipping) {
  const Model model = MlpOf(5, {{19, 11}, "tanh"}, 3);
  TrainingState state = Must(TrainingState::Create({model}, *compute_));
  Must(state.Initialize(1));
  const at::Tensor start = Download(state.WeightsOf(0));
  const TorchLayers layers(model, start.clone(), /*trainable=*/true);
  torch::optim::Adam adam(layers.parameters(), torch::optim::AdamOptions(3e-3).eps(1e-5));
  const auto module = Create(model, Model::Part::kWhole, state.WeightsOf(0), *state.GradientOf(0));
  const Block norms = Upload({"norm"}, at::zeros(1));
  std::optional<Optimizer> optimizer;
  Run([&] {
    optimizer = Must(Optimizer::Create(state.ForOptimizer(/*max_grad_norm=*/30, norms)));
    return optimizer->SetLearningRate(3e-3);
  });
  double total_norm = 0;
  int clipped = 0;
  for (int update = 0; update < 100; ++update) {
    const at::Tensor x = Normal({23, 5});
    const at::Tensor target = x.narrow(1, 0, 3).sin();
    adam.zero_grad();
    ((layers.Forward(x) - target).square().sum() / 2).backward();
    const double norm = torch::nn::utils::clip_grad_norm_(layers.parameters(), 30);
    total_norm += norm;
    clipped += norm > 30 ? 1 : 0;
    adam.step();

    const Module::ForwardArguments forward = {Upload(model.input, x),
                                              Upload(module->output(), target), Keep::kForWeights};
    Run([&] { return module->Forward(forward); });
    const Block error = Upload(module->output(), Download(forward.output) - target);
    Run([&] { return module->Backward({error}); });
    Run([&] { return optimizer->Step(); });
    Must(compute_->Finish());
  }
  EXPECT_THAT(clipped, testing::AllOf(testing::Gt(5), testing::Lt(95)));
  EXPECT_LT(Error(Download(state.WeightsOf(0)) - start, layers.flat() - start), 1e-4);
  EXPECT_NEAR(Download(norms).item<double>() / total_norm, 1, 1e-4);
}

}  // namespace
}  // namespace rollpack
