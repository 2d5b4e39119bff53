// A model's sizes, its first weights and its running statistics.

#include <fstream>

#include <ATen/ops/tensor.h>
#include <nlohmann/json.hpp>

#include "learner/network/initial_weights.h"
#include "learner/network/torch/layers.h"
#include "learner/training/shared_moments.h"
#include "tests/learner/fixture.h"

namespace rollpack {
namespace {

void ExpectValues(const at::Tensor& tensor, const std::vector<float>& expected) {
  const at::Tensor flat = tensor.detach().contiguous();
  EXPECT_THAT(std::vector(flat.data_ptr<float>(), flat.data_ptr<float>() + flat.numel()),
              testing::Pointwise(testing::FloatNear(1e-5), expected));
}

using NormalizerTest = LearnerTest;
ROLLPACK_ON_EACH_DEVICE(NormalizerTest);

TEST_P(NormalizerTest, KeepsTheMeanAndVarianceOfAllThatItHasCounted) {
  const Model model = Must(Model::Create("policy", {"obs", {1}}, {.hidden = {}}, 1, 1, true));
  const auto compute = NewStream();
  const MirroredBlock weights = Must(MirroredBlock::Create({{"weights"}}, model.size(), device()));
  const std::span<float> values = weights.host.values<float>("weights");
  InitializeWeights(model, 1, values);
  Must(weights.Upload(compute->stream()));
  std::optional<SharedMoments> moments;
  const auto observe = [&](const std::vector<float>& rows, const std::vector<float>& counts) {
    const MirroredBlock input =
        Must(MirroredBlock::Create({{"counts"}, model.input}, std::ssize(rows), device()));
    std::ranges::copy(rows, input.host.values<float>("obs").begin());
    std::ranges::copy(counts, input.host.values<float>("counts").begin());
    Must(input.Upload(compute->stream()));
    Must(compute->Run([&] {
      if (!moments)
        moments = Must(SharedMoments::Create(1, {device(), compute->stream()}, RankGroup::Alone()));
      return moments->UpdateNormalizer(model, weights.device, input.device, input.device);
    }));
    Must(weights.Download(compute->stream()));
    Must(compute->Finish());
    return at::tensor({values[0], values[4], values[8]});
  };
  ExpectValues(observe({5}, {0}), {0, 1, 0});
  observe({1, NAN, 3}, {1, 0, 1});
  ExpectValues(observe({5, 11}, {1, 1}), {5, 14, 4});
  ExpectValues(TorchLayers(model, at::tensor(ToVector(values)), false)
                   .Features(at::tensor({5 + std::sqrt(56.0F), 1e6F})),
               {2, 10});
}

// The sizes that the two papers' networks have on Atari's frames, with 512 features and 6 actions.
TEST(Model, TheImageStacksHaveTheirKnownSizes) {
  const auto create = [](const char* type, const Field& input) {
    return Model::Create("policy", input, {.hidden = {512}, .type = type}, 6, 1);
  };
  const Field atari = {"obs", {4, 84, 84}, DType::kUint8};
  const auto weights = [&](const char* type) {
    int64_t total = 0;
    for (const Parameter& parameter : Must(create(type, atari)).parameters())
      total += parameter.size;
    return total;
  };
  EXPECT_EQ(weights("nature"), 8224 + 32832 + 36928 + 3137 * 512 + 513 * 6);
  EXPECT_EQ(weights("impala"),
            592 + 4 * 2320 + 4640 + 9 * 9248 + (32 * 11 * 11 + 1) * 512 + 513 * 6);
  const Field channels_last = {"obs", {84, 84, 4}, DType::kUint8};
  EXPECT_EQ(Must(create("nature", channels_last)).size(), Must(create("nature", atari)).size());
  // An image with a side under 36 gets MinAtar's one convolution.
  EXPECT_EQ(Must(create("nature", {"obs", {84, 35, 4}, DType::kUint8})).parameters()[0].size,
            16 * 4 * 3 * 3);
  // A run of the first release takes the first axis for the channels.
  const Config::Model released = {.type = "impala", .fits_spaces = false};
  EXPECT_EQ(Must(Model::Create("policy", channels_last, released, 6, 1)).layers[1].inputs, 84);
  EXPECT_TRUE(Fails(create("impala", {"obs", {4}}), "but obs is float32[4]"));
}

// The expected outputs are those of rollpack.load_policy's modules, which tests/python holds to
// them.
TEST(TorchLayers, TheImageStacksComputeWhatPyTorchsModulesDo) {
  const auto golden = nlohmann::json::parse(std::ifstream(ROLLPACK_GOLDEN "/image-outputs.json"));
  for (const char* stack : {"nature", "impala"}) {
    const Model model =
        Must(Model::Create("policy", {"obs", {2, 40, 40}, DType::kUint8},
                           {.hidden = {64}, .activation = "relu", .type = stack}, 3, 1));
    std::vector<float> weights(model.size());
    for (int64_t i = 0; i < model.size(); ++i)
      weights[i] = static_cast<float>(i * i % 101 - 50) / 600;
    std::vector<float> image(3200);
    for (size_t i = 0; i < image.size(); ++i) image[i] = static_cast<float>(i * 7 % 256);
    ExpectValues(TorchLayers(model, at::tensor(weights), false)
                     .Forward(at::tensor(image).view({1, 2, 40, 40})),
                 golden.at(stack));
  }
}

TEST(InitializeWeights, GivesOrthogonalMatricesWithTheirLayersGain) {
  const Model model = Must(Model::Create("policy", {"obs", {2}}, {.hidden = {3}}, 2, 0.5));
  std::vector<float> weights(model.size(), 7);
  InitializeWeights(model, 1, weights);
  const std::vector<at::Tensor> parameters =
      TorchLayers(model, at::tensor(weights), false).parameters();
  ExpectValues(parameters[0].t().mm(parameters[0]), {2, 0, 0, 2});
  ExpectValues(parameters[1], {0, 0, 0});
  ExpectValues(parameters[2].mm(parameters[2].t()), {0.25, 0, 0, 0.25});
}

}  // namespace
}  // namespace rollpack
