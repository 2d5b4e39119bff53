// The Module interface: as LibTorch and the fused MLP implement it, and as a user might.

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <ATen/TensorOperators.h>

#include "learner/network/fused/fused_mlp.h"
#include "tests/learner/fixture.h"

namespace rollpack {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

// A model that is one linear layer, computed with loops in host memory.
class PlainLinear final : public Module {
 public:
  explicit PlainLinear(const ModuleOptions& options)
      : Module(options),
        weights_(options.weights),
        gradient_(options.gradient),
        bias_(options.model.parameters()[1].offset) {}

  absl::Status Forward(const ForwardArguments& arguments) override {
    const std::span<float> x = arguments.input.values<float>(input().name);
    const std::span<float> y = Floats(arguments.output);
    const std::span<float> weights = Floats(weights_);
    std::ranges::fill(y, 0);
    ForEachProduct(arguments.input.rows(), [&](int64_t in, int64_t out, int64_t weight) {
      y[out] += weights[weight] * x[in];
    });
    for (size_t out = 0; out < y.size(); ++out)
      y[out] += weights[bias_ + out % output().elements()];
    if (arguments.keep != Keep::kNothing) kept_.assign(x.begin(), x.end());
    return absl::OkStatus();
  }

  absl::Status Backward(const BackwardArguments& arguments) override {
    const std::span<float> dy = Floats(arguments.output_gradient);
    const std::span<float> gradient = Floats(*gradient_);
    if (arguments.weight_gradient == WeightGradient::kWrite) std::ranges::fill(gradient, 0);
    ForEachProduct(arguments.output_gradient.rows(), [&](int64_t in, int64_t out, int64_t weight) {
      gradient[weight] += dy[out] * kept_[in];
    });
    for (size_t out = 0; out < dy.size(); ++out)
      gradient[bias_ + out % output().elements()] += dy[out];
    return absl::OkStatus();
  }

 private:
  static std::span<float> Floats(const Block& block) {
    return block.values<float>(block.spec()[0].name);
  }

  template <typename Visit>
  void ForEachProduct(int64_t rows, Visit visit) const {
    const int64_t inputs = input().elements();
    const int64_t outputs = output().elements();
    for (int64_t out = 0; out < rows * outputs; ++out) {
      for (int64_t i = 0; i < inputs; ++i)
        visit(out / outputs * inputs + i, out, out % outputs * inputs + i);
    }
  }

  Block weights_;
  std::optional<Block> gradient_;
  int64_t bias_;
  std::vector<float> kept_;
};

class PlainBackend final : public DefaultBackend {
 public:
  absl::StatusOr<std::unique_ptr<Module>> CreateModule(const ModuleOptions& options) override {
    ++modules;
    return std::make_unique<PlainLinear>(options);
  }

  int modules = 0;
};

using OwnModuleTest = LearnerTest;
INSTANTIATE_TEST_SUITE_P(Devices, OwnModuleTest, testing::Values("cpu", "late"),
                         [](const auto& device) { return device.param; });

TEST_P(OwnModuleTest, AUsersModuleTrainsAndActsAsTheBuiltInOneDoes) {
  const auto built_in = NewLearner({"model.hidden=[]", "learner.accumulate=2"});
  PlainBackend backend;
  const auto plain = Must(Learner::Create(config_, env_, spec_, buffer_->batch_spec(),
                                          {NewStream(), NewStream(), nullptr}, timeline_, backend));
  EXPECT_EQ(backend.modules, 3) << "the policy and the critic train, and the policy acts";
  const Arrays start = Save(*plain);
  for (Learner* learner : {built_in.get(), plain.get()}) {
    for (int64_t version = 0; version < 5; ++version) {
      Must(Train(*learner, RandomSteps(version), {.version = version, .learning_rate = 1e-2})
               .diverged);
    }
    Must(learner->Publish(5));
  }
  const Arrays end = Save(*plain);
  for (const auto& [name, array] : Save(*built_in)) {
    EXPECT_THAT(end.at(name).values, Pointwise(FloatNear(1e-4), array.values)) << name;
    EXPECT_NE(end.at(name), start.at(name)) << name;
  }
  EXPECT_THAT(Ask(plain->policy(), RandomSteps(9), 0, kEnvs),
              Pointwise(FloatNear(1e-4), Ask(built_in->policy(), RandomSteps(9), 0, kEnvs)));
}

// y = 3 * relu(2 * x - 1) + 5, whose four weights lie at 0, 4, 8 and 12.
class ModuleTest : public testing::TestWithParam<std::string> {
 protected:
  using Part = Model::Part;
  using Keep = Module::Keep;
  using WeightGradient = Module::WeightGradient;

  Block Of(const Field& field, const std::vector<float>& values) const {
    const Block block = Must(Block::Create(Must(Spec::Create({field})), std::ssize(values), cpu_));
    std::ranges::copy(values, block.values<float>(field.name).begin());
    return block;
  }
  static std::vector<float> Values(const Block& block) {
    return ToVector(block.values<float>(block.spec()[0].name));
  }
  std::vector<float> Gradient() const {
    const std::vector<float> all = Values(gradient_);
    return {all[0], all[4], all[8], all[12]};
  }
  std::unique_ptr<Module> Create(Part part) {
    const ModuleOptions options = {model_, part, weights_, gradient_};
    if (GetParam() == "gpu_kernels") return FusedMlp::CreateForGpu(options);
    return Must(GetParam() == "fused" ? DefaultBackend().CreateModule(options)
                                      : TorchBackend().CreateModule(options));
  }

  const std::shared_ptr<Device> cpu_ = Must(Device::Open("cpu"));
  const Model model_ =
      Must(Model::Create("policy", {"obs", {1}}, {.hidden = {1}, .activation = "relu"}, 1, 1));
  const Block weights_ = Of({"weights"}, {2, 0, 0, 0, -1, 0, 0, 0, 3, 0, 0, 0, 5, 0, 0, 0});
  const Block gradient_ = Of({"gradient"}, std::vector<float>(16, 99));
  const Block x_ = Of(model_.input, {4, 0});
  const Block y_ = Of(model_.OutputOf(Part::kWhole), {0, 0});
  const Block dy_ = Of(model_.OutputOf(Part::kWhole), {1, 10});
};
INSTANTIATE_TEST_SUITE_P(Kinds, ModuleTest, testing::Values("libtorch", "fused", "gpu_kernels"),
                         [](const auto& kind) { return kind.param; });

TEST_P(ModuleTest, BackwardWritesAddsOrLeavesTheFlatGradientAndGivesTheInputs) {
  const auto module = Create(Part::kWhole);
  const Block dx = Of(model_.input, {0, 0});
  for (const auto& [mode, times] : {std::pair{WeightGradient::kWrite, 1.0F},
                                    {WeightGradient::kAdd, 2.0F},
                                    {WeightGradient::kLeave, 2.0F}}) {
    Must(module->Forward({x_, y_, Keep::kForInputAndWeights}));
    EXPECT_THAT(Values(y_), ElementsAre(26, 5));
    Must(module->Forward(
        {Of(model_.input, {7, 7}), y_}));  // It keeps nothing, so it changes nothing.
    Must(module->Backward({dy_, mode, dx}));
    EXPECT_THAT(Gradient(), ElementsAre(12 * times, 3 * times, 7 * times, 11 * times));
    EXPECT_THAT(Values(dx), ElementsAre(6, 0));
  }
  EXPECT_EQ(std::ranges::count(Values(gradient_), 0), 12) << "the gaps";
  EXPECT_TRUE(Fails(module->Backward({dy_}), "needs a Forward"));
  EXPECT_TRUE(Fails(module->Forward({x_, y_, Keep::kNothing, {{x_, x_}}}), "no recurrent state"));
}

TEST_P(ModuleTest, AnEncoderAndAHeadChainToTheWhole) {
  const auto encoder = Create(Part::kEncoder);
  const auto head = Create(Part::kHead);
  const Block features = Of(encoder->output(), {0, 0});
  const Block feature_gradient = Of(encoder->output(), {0, 0});
  Must(encoder->Forward({x_, features, Keep::kForWeights}));
  Must(head->Forward({features, y_, Keep::kForInputAndWeights}));
  EXPECT_THAT(Values(y_), ElementsAre(26, 5));
  Must(head->Backward({dy_, WeightGradient::kWrite, feature_gradient}));
  EXPECT_THAT(Gradient(), ElementsAre(99, 99, 7, 11));
  Must(encoder->Backward({feature_gradient}));
  EXPECT_THAT(Gradient(), ElementsAre(12, 3, 7, 11));
}

}  // namespace
}  // namespace rollpack
