// The whole algorithm, from a buffer's batch to the policy's answer, on each kind of device.

#include "learner/algorithms/ppo.h"

#include <cmath>

#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adam.h>

#include "learner/network/torch/layers.h"
#include "tests/learner/fixture.h"

namespace rollpack {
namespace {

class PpoTest : public LearnerTest {
 protected:
  void TrainOnFixedBatches(Learner& ppo, int64_t first, int64_t last) {
    for (int64_t version = first; version < last; ++version) {
      // The steps are of version 0, and their probabilities are not those of the present weights.
      Must(
          Train(ppo, RandomSteps(version), {.version = version + 1, .learning_rate = Rate(version)})
              .diverged);
    }
  }

  static double Rate(int64_t version) { return 3e-3 * (1 - static_cast<double>(version) / 30); }
};
ROLLPACK_ON_EACH_DEVICE(PpoTest);

// PPO written again the plain way: a tensor a parameter, backward, and LibTorch's own optimiser.
class EagerPpo {
 public:
  explicit EagerPpo(const Arrays& start) {
    std::vector<at::Tensor> all;
    for (const auto& [name, array] : start) {
      if (name.starts_with("adam.")) continue;
      all.push_back(weights[name] = at::tensor(array.values).view(array.shape).requires_grad_());
    }
    adam_ = std::make_unique<torch::optim::Adam>(all, torch::optim::AdamOptions().eps(1e-5));
  }

  void Train(const Block& steps, const Config& config, double learning_rate) {
    const auto field = [&](const char* name) { return AsTensor(steps, name); };
    const auto log_probs = [&] {
      return Run("policy", field("obs")).masked_fill(~field("action_mask"), -1e9).log_softmax(1);
    };
    const auto ratio = [&] {
      return (log_probs().gather(1, field("action").view({-1, 1})).view(-1) - field("log_prob"))
          .exp();
    };
    const at::Tensor value = Run("value", field("value_obs")).detach().view(-1);
    const at::Tensor next = Run("value", field("next_value_obs")).detach().view(-1);
    const at::Tensor rho = ratio().detach().clamp_max(1);
    const at::Tensor target = at::zeros(kSteps);
    at::Tensor advantage = at::zeros(kSteps);
    const double gamma = config.learner.gamma;
    for (int64_t t = kSteps - 1; t >= 0; --t) {
      const bool terminated = steps.values<bool>("terminated")[t];
      advantage[t] = field("reward")[t] + (terminated ? 0 : gamma) * next[t] - value[t];
      if (!terminated && !steps.values<bool>("truncated")[t] && (t + 1) % kLength != 0) {
        advantage[t] +=
            gamma * config.settings<PpoSettings>().lambda * (target[t + 1] - value[t + 1]);
      }
      target[t] = value[t] + rho[t] * advantage[t];
    }
    advantage = (advantage - advantage.mean()) / advantage.std(/*unbiased=*/false);

    adam_->param_groups()[0].options().set_lr(learning_rate);
    for (int64_t epoch = 0; epoch < config.learner.epochs; ++epoch) {
      const at::Tensor clipped = ratio().clamp(1 - config.settings<PpoSettings>().clip,
                                               1 + config.settings<PpoSettings>().clip);
      const at::Tensor gain = at::min(ratio() * advantage, clipped * advantage).mean();
      const at::Tensor entropy = -(log_probs().exp() * log_probs()).sum(1).mean();
      const at::Tensor error = at::mse_loss(Run("value", field("value_obs")).view(-1), target) / 2;
      adam_->zero_grad();
      (config.settings<PpoSettings>().value_weight * error - gain -
       config.settings<PpoSettings>().entropy_weight * entropy)
          .backward();
      torch::nn::utils::clip_grad_norm_(adam_->param_groups()[0].params(),
                                        config.learner.max_grad_norm);
      adam_->step();
    }
  }

  std::map<std::string, at::Tensor> weights;

 private:
  at::Tensor Run(const std::string& network, at::Tensor x) {
    for (const char* layer : {".0", ".2", ".4"}) {
      x = at::linear(x.flatten(1), weights[network + layer + ".weight"],
                     weights[network + layer + ".bias"]);
      if (layer[1] != '4') x = x.tanh();
    }
    return x;
  }

  std::unique_ptr<torch::optim::Adam> adam_;
};

TEST_P(PpoTest, AHundredUpdatesMatchEagerLibTorchWithStockAdam) {
  const auto ppo = NewLearner({});
  const Arrays start = Save(*ppo);
  EagerPpo eager(start);
  TrainOnFixedBatches(*ppo, 0, 25);
  for (int64_t version = 0; version < 25; ++version) {
    eager.Train(RandomSteps(version), config_, Rate(version));
  }
  const Arrays end = Save(*ppo);
  EXPECT_EQ(end.at("adam.step").values[0], 100);
  double worst = 0;
  for (const auto& [name, expected] : eager.weights) {
    const at::Tensor got = at::tensor(end.at(name).values);
    worst = std::max(worst, (got - expected.view(-1)).abs().max().item<double>());
    EXPECT_GT((got - at::tensor(start.at(name).values)).abs().max().item<double>(), 3e-3) << name;
  }
  RecordProperty("largest_difference", testing::PrintToString(worst));
  EXPECT_LT(worst, 1e-4);
}

// With a learning rate of 0, the value loss shows the targets. Here V-trace's ratios would be tiny.
TEST_P(PpoTest, StepsOfThePresentWeightsHaveARatioOfOneWithoutRunningThePolicy) {
  const auto ppo = NewLearner({"learner.gamma=0"});
  const Block steps = RandomSteps(1);
  AsTensor(steps, "value_obs").zero_();
  AsTensor(steps, "reward").fill_(2);
  AsTensor(steps, "log_prob").fill_(10);
  EXPECT_NEAR(Train(*ppo, steps, {.version = 0}).losses.at("value_loss"), 2, 1e-5);
  EXPECT_NEAR(Train(*ppo, steps, {.version = 1}).losses.at("value_loss"), 0, 1e-5);
}

// Adam's first moment after one update is a tenth of the gradient. The same network as one chain of
// layers gives the reference, through autograd.
TEST_P(PpoTest, ASharedImageEncoderGetsTheGradientsOfBothHeads) {
  env_.observation =
      Must(Spec::Create({{"obs", {1, 36, 36}, DType::kUint8}, {"action_mask", {3}, DType::kBool}}));
  const auto ppo = NewLearner({"model.type=nature", "learner.epochs=1", "learner.gamma=0",
                               "learner.accumulate=2", "learner.max_grad_norm=1e9",
                               "ppo.entropy_weight=0", "ppo.clip=100"});
  const Block steps = RandomSteps(1);
  AsTensor(steps, "obs")
      .copy_(at::arange(kSteps * 36 * 36).square().remainder(251).view({kSteps, 1, 36, 36}));
  const Arrays start = Save(*ppo);
  Train(*ppo, steps, {});

  std::vector<TorchLayers> networks;
  for (const Model& model : spec_.models) {
    const at::Tensor flat = at::zeros(model.size());
    for (const Parameter& parameter : model.parameters())
      flat.narrow(0, parameter.offset, parameter.size)
          .copy_(at::tensor(start.at(parameter.name).values));
    networks.emplace_back(model, flat, /*trainable=*/true);
  }
  const at::Tensor features = networks[0].Features(AsTensor(steps, "obs"));
  const at::Tensor error = AsTensor(steps, "reward") - networks[1].Forward(features).view(-1);
  const at::Tensor log_prob = networks[0]
                                  .Head(features)
                                  .masked_fill(~AsTensor(steps, "action_mask"), -1e9)
                                  .log_softmax(1)
                                  .gather(1, AsTensor(steps, "action").view({-1, 1}))
                                  .view(-1);
  const at::Tensor advantage = ((error - error.mean()) / error.std(/*unbiased=*/false)).detach();
  (error.square() / 4 - (log_prob - AsTensor(steps, "log_prob")).exp() * advantage)
      .mean()
      .backward();
  std::vector<at::Tensor> gradients;
  for (const TorchLayers& network : networks) {
    for (const at::Tensor& parameter : network.parameters())
      gradients.push_back(parameter.grad().reshape(-1));
  }
  const at::Tensor expected = at::cat(gradients);
  const at::Tensor got = 10 * at::tensor(Save(*ppo).at("adam.first_moment").values);
  EXPECT_LT(((got - expected).norm() / expected.norm()).item<double>(), 1e-4);
}

// The pieces end in the middle of rollouts.
TEST_P(PpoTest, AnImageEncoderAndItsHeadsAgreeOnUnevenPieces) {
  env_.observation =
      Must(Spec::Create({{"obs", {1, 36, 36}, DType::kUint8}, {"action_mask", {3}, DType::kBool}}));
  const auto value_loss = [&](const std::string& pieces) {
    const auto ppo =
        NewLearner({"model.type=nature", "learner.epochs=1", "learner.accumulate=" + pieces});
    const Block steps = RandomSteps(1);
    AsTensor(steps, "obs")
        .copy_(at::arange(kSteps * 36 * 36).square().remainder(251).view({kSteps, 1, 36, 36}));
    return Train(*ppo, steps, {.version = 1}).losses.at("value_loss");
  };
  EXPECT_NEAR(value_loss("5") / value_loss("1"), 1, 1e-5);
}

TEST_P(PpoTest, TrainingBothNetworksAtOnceChangesNoBit) {
  const auto train = [&](const std::string& threads) {
    const auto ppo = NewLearner({"model.hidden=[140, 140]", "learner.threads=" + threads});
    TrainOnFixedBatches(*ppo, 0, 3);
    return Save(*ppo);
  };
  EXPECT_TRUE(train("2") == train("1"));
}

TEST_P(PpoTest, ResumingGivesTheWeightsOfAnUnbrokenRun) {
  const std::vector<std::string> shuffled = {"learner.batch_size=8", "ppo.normalize_obs=true",
                                             "ppo.normalize_rewards=true"};
  const auto unbroken = NewLearner(shuffled);
  TrainOnFixedBatches(*unbroken, 0, 3);
  const Arrays halfway = Save(*unbroken);
  TrainOnFixedBatches(*unbroken, 3, 6);
  const auto resumed = NewLearner(shuffled);
  Must(resumed->Load(halfway));
  TrainOnFixedBatches(*resumed, 3, 6);
  EXPECT_TRUE(Save(*resumed) == Save(*unbroken));
  EXPECT_TRUE(Fails(NewLearner({"model.hidden=[16, 9]"})->Load(halfway), "does not fit the model"));
}

TEST_P(PpoTest, ParametersAreAlignedInMemoryAndEndToEndInACheckpoint) {
  const auto ppo = NewLearner({"model.hidden=[7, 5]", "learner.epochs=1"});
  const Arrays before = Save(*ppo);
  Train(*ppo, RandomSteps(1), {.learning_rate = 1e-2});
  const Arrays after = Save(*ppo);
  // Adam's first step moves each weight against its first moment.
  const std::vector<float>& moments = after.at("adam.first_moment").values;
  size_t position = 0;
  for (const Model& model : spec_.models) {
    EXPECT_EQ(model.size() * sizeof(float) % 16, 0);
    for (const Parameter& parameter : model.parameters()) {
      EXPECT_EQ(parameter.offset * sizeof(float) % 16, 0) << parameter.name;
      for (int64_t i = 0; i < parameter.size; ++i) {
        const float step = after.at(parameter.name).values[i] - before.at(parameter.name).values[i];
        EXPECT_LT(step * moments.at(position++), 0) << parameter.name;
      }
    }
  }
  EXPECT_EQ(position, moments.size());
}

TEST_P(PpoTest, ActingAndTrainingAgreeOnTheProbabilitiesOfThePublishedWeights) {
  const auto ppo = NewLearner({"ppo.clip=1e-4"});
  TrainOnFixedBatches(*ppo, 0, 5);
  Must(ppo->Publish(5));
  const Block steps = RandomSteps(99);
  for (int64_t first = 0, rows = 1; first < kSteps; first += rows, rows = rows % 5 + 1) {
    const std::vector<float> probs = Ask(ppo->policy(), steps, first, rows);
    for (int64_t i = 0; i < 3 * rows; ++i) {
      EXPECT_EQ(probs[i] > 0, steps.values<bool>("action_mask")[3 * first + i]);
      if (i % 3 != steps.values<int64_t>("action")[first + i / 3]) continue;
      steps.values<float>("log_prob")[first + i / 3] = std::log(probs[i]);
    }
  }
  EXPECT_EQ(Train(*ppo, steps, {.learning_rate = 0}).losses.at("clip_fraction"), 0);

  const std::vector<float> before = Ask(ppo->policy(), steps, 0, kEnvs);
  TrainOnFixedBatches(*ppo, 5, 6);
  EXPECT_EQ(Ask(ppo->policy(), steps, 0, kEnvs), before);
  Must(ppo->Publish(6));
  EXPECT_NE(Ask(ppo->policy(), steps, 0, kEnvs), before);
  EXPECT_EQ(Must(ppo->policy().Answer(1)).version, 6);
  if (const auto* late = dynamic_cast<LateDevice*>(device().get())) {
    const int64_t copies = late->copies();
    Ask(ppo->policy(), steps, 0, kEnvs);
    EXPECT_EQ(late->copies() - copies, 2) << "one upload and one download";
  }
}

TEST_P(PpoTest, SnapshotsAreOfTheirPointInTheStreamHoweverTrainingGoesOn) {
  const auto ppo = NewLearner({});
  const Block steps = RandomSteps(99);
  TrainOnFixedBatches(*ppo, 0, 2);
  Add(steps);
  Must(ppo->Train(Must(buffer_->Sample(kEnvs, ppo->stream())), {.learning_rate = 1e-2}, *buffer_));
  Must(ppo->Publish(3));
  Must(ppo->Freeze(3));
  const Learner::Saved saved = Must(ppo->Snapshot());
  const std::vector<float> frozen = Ask(*ppo->frozen_policy(), steps, 0, kEnvs);
  EXPECT_THAT(frozen,
              testing::Pointwise(testing::FloatNear(1e-6), Ask(ppo->policy(), steps, 0, kEnvs)));
  TrainOnFixedBatches(*ppo, 3, 5);
  Must(ppo->Publish(5));
  EXPECT_EQ(Ask(*ppo->frozen_policy(), steps, 0, kEnvs), frozen);
  EXPECT_EQ(Must(saved()).at("adam.step").values[0], 12);
}

TEST_P(PpoTest, StaleAndSurplusStepsLeaveNoTraceEvenIfTheyHoldNaN) {
  const auto train = [&](bool poisoned) {
    const auto ppo = NewLearner(
        {"learner.batch_size=8", "ppo.normalize_obs=true", "ppo.normalize_rewards=true"});
    const Block steps = RandomSteps(1);
    AsTensor(steps, "policy_version").fill_(1).narrow(0, 3, 4).zero_();
    for (const char* name :
         {"obs", "next_obs", "value_obs", "next_value_obs", "reward", "log_prob"}) {
      if (!poisoned) break;
      AsTensor(steps, name).narrow(0, 3, 4).fill_(NAN);
      AsTensor(steps, name).narrow(0, 24, 6).fill_(NAN);
    }
    const TrainStats stats = Train(
        *ppo, steps, {.version = 3, .learning_rate = 1e-2, .oldest_version = 1, .max_steps = 20});
    EXPECT_THAT((std::array{stats.steps, stats.fresh, stats.used, stats.total_lag}),
                testing::ElementsAre(30, 26, 20, 26 * 2 + 4 * 3));
    return Save(*ppo);
  };
  EXPECT_TRUE(train(true) == train(false));
}

TEST_P(PpoTest, EveryStepCountsOnceAnEpochEvenIfUpdatesDoNotDivideTheBatch) {
  const auto ppo = NewLearner({"learner.batch_size=29", "learner.epochs=1", "learner.gamma=0"});
  const Block steps = RandomSteps(1);
  AsTensor(steps, "value_obs").zero_();  // With zero biases, every value is 0.
  AsTensor(steps, "log_prob").fill_(-20);
  for (int64_t rewarded = 0; rewarded < kSteps; ++rewarded) {
    AsTensor(steps, "reward").zero_()[rewarded] = 2;
    // Its loss of 2 is shared by the steps of one of two updates, which are then averaged.
    const double steps_in_its_update = 1 / Train(*ppo, steps, {}).losses.at("value_loss");
    EXPECT_NEAR(steps_in_its_update, std::round(steps_in_its_update), 1e-4);
    EXPECT_THAT(steps_in_its_update, testing::AllOf(testing::Gt(9), testing::Lt(21)));
  }
}

TEST_P(PpoTest, StopsBetweenUpdatesAndReportsALossThatIsNotFinite) {
  const auto ppo = NewLearner({"learner.batch_size=15"});
  const Block steps = RandomSteps(1);
  EXPECT_FALSE(Train(*ppo, steps, {.stop = [] { return true; }}).saw_every_step);
  EXPECT_EQ(Save(*ppo).at("adam.step").values[0], 1);
  steps.values<float>("reward")[0] = 3e38F;
  EXPECT_TRUE(
      Fails(Train(*ppo, steps, {}).diverged, "training diverged", absl::StatusCode::kInternal));
}

}  // namespace
}  // namespace rollpack
