// What holds for every algorithm, and what is particular to DQN and to regret.

#include <dlfcn.h>

#include <cmath>

#include <ATen/Context.h>

#include "tests/learner/fixture.h"

namespace rollpack {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class AlgorithmTest : public LearnerTest {
 protected:
  void MakeItAGame() {
    std::vector<Field> fields = env_.observation.fields();
    fields.push_back({"player", {}, DType::kUint8});
    env_.observation = Must(Spec::Create(fields));
    env_.longest_episode = kLength;
  }

  // For a game, episodes of three steps in which the players take turns.
  Block Steps(uint64_t seed) const {
    Block steps = RandomSteps(seed);
    for (int64_t i = 0; i < kSteps && env_.longest_episode > 0; ++i) {
      steps.values<uint8_t>("player")[i] = i % 3 % 2;
      steps.values<bool>("terminated")[i] = i % 3 == 2;
      steps.values<bool>("truncated")[i] = false;
    }
    return steps;
  }

  std::unique_ptr<Learner> Trained(const std::vector<std::string>& overrides, int64_t batches) {
    std::unique_ptr<Learner> learner = NewLearner(overrides);
    Continue(*learner, 0, batches);
    return learner;
  }

  void Continue(Learner& learner, int64_t first, int64_t last) {
    for (int64_t version = first; version < last; ++version) {
      if (buffer_->stats().windows_ready < spec_.windows) Add(Steps(version));
      if (buffer_->stats().windows_ready < spec_.windows) Add(Steps(version + 100));
      Must(Train(learner, {.version = version, .learning_rate = 1e-2}).diverged);
    }
  }

  static void ExpectNear(const Arrays& got, const Arrays& expected, float within) {
    for (const auto& [name, array] : expected) {
      EXPECT_THAT(got.at(name).values, Pointwise(FloatNear(within), array.values)) << name;
    }
  }
};
ROLLPACK_ON_EACH_DEVICE(AlgorithmTest);

TEST_P(AlgorithmTest, AccumulatingUnevenPiecesGivesTheSameUpdate) {
  for (const std::string algorithm : {"learner.algorithm=ppo", "learner.algorithm=dqn"}) {
    ExpectNear(Save(*Trained({algorithm, "learner.accumulate=4"}, 1)),
               Save(*Trained({algorithm}, 1)), 1e-4);
  }
}

TEST_P(AlgorithmTest, Bfloat16ComputesNearlyButNotQuiteTheSame) {
  const auto loss = [&](const std::string& precision) {
    return Train(*NewLearner({"model.precision=" + precision}), Steps(1), {})
        .losses.at("value_loss");
  };
  const double exact = loss("float32");
  EXPECT_THAT(std::abs(loss("bf16") / exact - 1),
              testing::AllOf(testing::Gt(1e-6), testing::Lt(0.02)));
}

TEST_P(AlgorithmTest, LibTorchMayUseTf32OnlyIfThePrecisionSaysSo) {
  for (const auto& [precision, allowed] :
       {std::pair{"tf32", true}, {"float32", false}, {"auto", true}, {"bf16", false}}) {
    Config config;
    config.model.precision = precision;
    Must(TorchBackend().OpenDevice(device()->name(), config));
    EXPECT_EQ(at::globalContext().allowTF32CuBLAS(), allowed) << precision;
    EXPECT_EQ(at::globalContext().allowTF32CuDNN(), allowed) << precision;
  }
}

TEST_P(AlgorithmTest, OnlyModelsThatTheFusedMlpCannotRunLoadLibTorch) {
  const auto loads = [&](const std::string& key) {
    DefaultBackend backend([] { return absl::UnavailableError("not here"); });
    return !backend.OpenDevice(device()->name(), Must(ParseConfig("env.name = 'x'", "test", {key})))
                .ok();
  };
  EXPECT_FALSE(loads("model.hidden=[256, 256]"));
  EXPECT_FALSE(loads("model.precision=tf32"));
  EXPECT_TRUE(loads("model.precision=bf16"));
  EXPECT_TRUE(loads("model.type=impala"));
  EXPECT_TRUE(loads("model.hidden=[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]"));
  EXPECT_EQ(loads("model.hidden=[257]"), GetParam() == "cuda");
  EXPECT_EQ(loads("model.precision=auto"), GetParam() == "cuda");
}

// Seventeen linear layers are too many for the fused MLP, so LibTorch computes them.
TEST_P(AlgorithmTest, LibTorchsModulesTrainUnderTheSameLosses) {
  const auto deep = NewLearner({"model.hidden=[4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4]", "learner.gamma=0",
                                "ppo.normalize_obs=true"});
  const auto loss = [&] {
    return Train(*deep, Steps(1), {.learning_rate = 1e-2}).losses.at("value_loss");
  };
  const double first = loss();
  for (int i = 0; i < 5; ++i) loss();
  EXPECT_LT(loss(), 0.8 * first);
}

TEST_P(AlgorithmTest, DqnsErrorsComeBackAsPriorities) {
  const auto dqn = NewLearner({"learner.algorithm=dqn", "dqn.alpha=1", "dqn.n_step=1",
                               "learner.gamma=0", "learner.batch_size=600"});
  const Block steps = Steps(1);
  AsTensor(steps, "obs")
      .zero_();  // With zero biases, every value is 0, and an error is its reward.
  Train(*dqn, steps, {});
  const double total = AsTensor(steps, "reward").abs().sum().item<double>();
  const Batch batch = Must(buffer_->Sample(20));
  for (int64_t i = 0; i < 20; ++i) {
    EXPECT_NEAR(batch.probabilities()[i],
                std::abs(steps.values<float>("reward")[batch.ids()[i]]) / total, 1e-5);
  }
}

TEST_P(AlgorithmTest, DqnsTargetFollowsAtItsInterval) {
  const auto dqn = Trained({"learner.algorithm=dqn", "dqn.target_batches=3"}, 3);
  const Arrays then = Save(*dqn);
  EXPECT_NE(then.at("target.0.weight"), then.at("policy.0.weight"));
  Continue(*dqn, 3, 6);
  EXPECT_EQ(Save(*dqn).at("target.0.weight"), then.at("policy.0.weight"));
}

TEST_P(AlgorithmTest, DqnExploresAtEachStreamsOwnRateAndIsEvaluatedGreedily) {
  const auto dqn = NewLearner({"learner.algorithm=dqn", "dqn.epsilon=0.5", "dqn.epsilon_spread=5"});
  Must(dqn->Publish(0));
  Must(dqn->Freeze(0));
  const Block steps = Steps(1);
  for (int64_t row = 0; row < kEnvs; ++row) {
    dqn->policy().Request(kEnvs).values<int64_t>("stream")[row] = 2 * kEnvs + row;
  }
  const Policy::Reply reply = Answer(dqn->policy(), steps, 0, kEnvs);
  for (int64_t i = 0; i < 3 * kEnvs; ++i) {
    const int64_t row = i / 3;
    const std::span<bool> mask = steps.values<bool>("action_mask").subspan(3 * row, 3);
    const double uniform =
        mask[i % 3] ? 1 / static_cast<double>(std::ranges::count(mask, true)) : 0;
    const double rate = std::pow(0.5, 1 + row);
    EXPECT_TRUE(reply.action_probs[i] == 0 || (reply.action_probs[i] == 1 && mask[i % 3]));
    EXPECT_NEAR(reply.sample_probs[i], (1 - rate) * reply.action_probs[i] + rate * uniform, 1e-6);
  }
  const Policy::Reply frozen = Answer(*dqn->frozen_policy(), steps, 0, kEnvs);
  EXPECT_EQ(ToVector(frozen.action_probs.first(3 * kEnvs)),
            ToVector(reply.action_probs.first(3 * kEnvs)));
  EXPECT_TRUE(frozen.sample_probs.empty());
}

TEST_P(AlgorithmTest, RegretShipsAMovingAverageAndResumesExactly) {
  MakeItAGame();
  const std::vector<std::string> regret = {"learner.algorithm=regret", "learner.epochs=1",
                                           "regret.average_rate=0.25", "learner.batch_size=50",
                                           "actors.envs=5"};
  const auto unbroken = Trained(regret, 3);
  const Arrays before = Save(*unbroken);
  Continue(*unbroken, 3, 4);
  const Arrays after = Save(*unbroken);
  std::vector<float> expected = before.at("policy.4.weight").values;
  for (size_t i = 0; i < expected.size(); ++i)
    expected[i] += 0.25F * (after.at("actor.4.weight").values[i] - expected[i]);
  EXPECT_THAT(after.at("policy.4.weight").values, Pointwise(FloatNear(1e-7), expected));
  EXPECT_NE(after.at("policy.4.weight"), after.at("actor.4.weight"));

  const auto resumed = NewLearner(regret);
  Must(resumed->Load(before));
  Continue(*resumed, 3, 4);
  EXPECT_TRUE(Save(*resumed) == after);
}

// The fused MLP skips the rows beyond the packed steps, and LibTorch computes them.
TEST_P(AlgorithmTest, RegretForgetsTheStepsOfALongerBatch) {
  MakeItAGame();
  const auto moment_after = [&](const std::string& fused) {
    const auto regret = NewLearner({"learner.algorithm=regret", "learner.batch_size=50",
                                    "actors.envs=5", "learner.epochs=1", "learner.accumulate=2",
                                    "learner.max_grad_norm=1e9", "regret.magnet=0.5", fused});
    Train(*regret, Steps(1), {.version = 0, .learning_rate = 1e-2});
    Train(*regret, Steps(2), {.version = 1, .learning_rate = 1e-2, .max_steps = 4});
    return Save(*regret).at("adam.first_moment").values;
  };
  const std::vector<float> expected = moment_after("model.fused=true");
  EXPECT_THAT(expected, testing::Contains(testing::Gt(0.01)));
  EXPECT_THAT(moment_after("model.fused=false"), Pointwise(FloatNear(1e-4), expected));
}

TEST_P(AlgorithmTest, RegretLeavesAnEpisodeOutOnlyWhole) {
  MakeItAGame();
  const auto regret =
      NewLearner({"learner.algorithm=regret", "learner.batch_size=50", "actors.envs=5"});
  const Block steps = Steps(1);
  AsTensor(steps, "policy_version").fill_(1)[4].zero_();
  const TrainStats stats =
      Train(*regret, steps, {.version = 1, .oldest_version = 1, .max_steps = 10});
  EXPECT_THAT((std::array{stats.steps, stats.fresh, stats.used, stats.total_lag}),
              testing::ElementsAre(30, 27, 12, 1));
}

using GraphSizeTest = AlgorithmTest;
INSTANTIATE_TEST_SUITE_P(Devices, GraphSizeTest, testing::Values("cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(GraphSizeTest, AnUpdateTakesAtMostTwelveKernelsAndAnAnswerFourOperations) {
  const auto count =
      reinterpret_cast<int64_t (*)(const char*)>(dlsym(RTLD_DEFAULT, "StandInCount"));
  if (count == nullptr) GTEST_SKIP() << "only the stand-in counts graph nodes";
  // The nodes of graphs, and the kernels that are launched outside them.
  const auto kernels = [&] {
    return count("graph_nodes") + count("launches") - count("graph_launches");
  };
  const auto copies = [&] {
    return count("h2d_copies") + count("d2h_copies") + count("d2d_copies");
  };
  for (const std::string algorithm : {"dqn", "ppo", "regret"}) {
    if (algorithm == "regret") MakeItAGame();
    const auto kernels_of_batch = [&](int64_t passes) {
      const auto learner = Trained(
          {"learner.algorithm=" + algorithm, "learner.epochs=" + std::to_string(passes)}, 1);
      const int64_t before = kernels();
      Continue(*learner, 1, 2);
      return kernels() - before;
    };
    // DQN makes one update of a batch, so its whole batch is counted. That includes the unpacking,
    // the batch's three small kernels, and the download of the priorities.
    const int64_t update =
        algorithm == "dqn" ? kernels_of_batch(1) - 5 : kernels_of_batch(2) - kernels_of_batch(1);
    RecordProperty(algorithm + "_update", static_cast<int>(update));
    EXPECT_THAT(update, testing::AllOf(testing::Gt(6), testing::Le(12))) << algorithm;

    const auto learner = NewLearner({"learner.algorithm=" + algorithm});
    const int64_t before = kernels() + copies();
    Ask(learner->policy(), Steps(1), 0, kEnvs);
    EXPECT_EQ(kernels() + copies() - before, 4) << "an upload, two kernels and a download";
  }
}

// The late device is left out, as its work throws after its compute stream has returned.
using TrialStepTest = LearnerTest;
INSTANTIATE_TEST_SUITE_P(Devices, TrialStepTest, testing::Values("cpu", "cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(TrialStepTest, ATrialStepThatDoesNotFitSaysWhatToChange) {
  // Each of its 2^24 steps needs 65,536 activations, which is 4 TB.
  const Config config = Must(
      ParseConfig("env.name = 'x'\nmodel.hidden = [65536]\nlearner.batch_size = 16777216", "test"));
  const EnvSpec env = {Must(Spec::Create({{"obs", {}, DType::kUint8}})), 2};
  Must(backend_.OpenDevice(device()->name(), config));
  AlgorithmSpec algorithm = Must(AlgorithmSpec::For(config, env));
  algorithm.replay.capacity = config.learner.rollout;
  const Spec batch = Must(ReplayBuffer::Create(algorithm.replay))->batch_spec();
  EXPECT_TRUE(Fails(Learner::Create(config, env, algorithm, batch,
                                    {NewStream(), NewStream(), nullptr}, timeline_, backend_),
                    "lower learner.batch_size from 16777216, raise learner.accumulate",
                    absl::StatusCode::kResourceExhausted));
}

}  // namespace
}  // namespace rollpack
