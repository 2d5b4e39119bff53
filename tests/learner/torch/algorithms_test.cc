// What holds for every algorithm, and what is particular to DQN and to regret.

#include <cmath>

#include "tests/learner/torch/fixture.h"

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
      if (buffer_->stats().windows_ready < plan_.windows) Add(Steps(version));
      if (buffer_->stats().windows_ready < plan_.windows) Add(Steps(version + 100));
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

TEST_P(AlgorithmTest, RegretLeavesAnEpisodeOutOnlyWhole) {
  MakeItAGame();
  const auto regret =
      NewLearner({"learner.algorithm=regret", "learner.batch_size=50", "actors.envs=5"});
  const Block steps = Steps(1);
  AsTensor(steps, "policy_version").fill_(1)[4].zero_();
  const Learner::Outcome outcome =
      Train(*regret, steps, {.version = 1, .oldest_version = 1, .max_steps = 10});
  EXPECT_THAT((std::array{outcome.steps, outcome.fresh, outcome.used, outcome.total_lag}),
              testing::ElementsAre(30, 27, 12, 1));
}

TEST_P(AlgorithmTest, ATrialStepThatDoesNotFitSaysWhatToChange) {
  // Each of its 2^24 steps needs 65,536 activations, which is 4 TB.
  const Config config = Must(
      ParseConfig("env.name = 'x'\nmodel.hidden = [65536]\nlearner.batch_size = 16777216", "test"));
  const EnvSpec env = {Must(Spec::Create({{"obs", {}, DType::kUint8}})), 2};
  Plan plan = Must(Plan::For(config, env));
  plan.replay.capacity = config.learner.rollout;
  const Spec batch = Must(ReplayBuffer::Create(plan.replay))->batch_spec();
  if (GetParam() == "late") GTEST_SKIP() << "its work throws later than its lane returns";
  EXPECT_TRUE(Fails(
      CreateTorchLearner(config, env, plan, batch, {NewLane(), NewLane(), nullptr}, timeline_),
      "lower learner.batch_size from 16777216, raise learner.accumulate",
      absl::StatusCode::kResourceExhausted));
}

}  // namespace
}  // namespace rollpack
