// The whole algorithm, from a buffer's batch to the policy's answer, on each kind of device.

#include <cmath>
#include <random>

#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adam.h>

#include "learner/algorithm.h"
#include "rollpack/replay_buffer.h"
#include "rollpack/torch.h"
#include "service/recorder.h"
#include "tests/support/checks.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

constexpr int64_t kEnvs = 6;
constexpr int64_t kLength = 5;
constexpr int64_t kSteps = kEnvs * kLength;

// Runs LibTorch's work on the late device, and warms a capture up as CUDA's lane does.
class LateLane final : public Lane {
 public:
  explicit LateLane(Parts parts) : Lane(std::move(parts)) {}

  absl::Status Run(const Work& work) override {
    dynamic_cast<LateDevice&>(*device()).Launch(stream(), work);
    return absl::OkStatus();
  }

  absl::StatusOr<Graph> Capture(Work work) override {
    Must(Run(work));
    Must(Finish());
    return [this, work] { return Run(work); };
  }
};

class PpoTest : public OnEachDevice {
 protected:
  std::unique_ptr<Lane> NewLane() {
    if (GetParam() != "late") return Must(OpenLane(device(), Device::Priority::kNormal));
    return std::make_unique<LateLane>(
        Must(Lane::Parts::Create(device(), Device::Priority::kNormal)));
  }

  // Batches are kEnvs rollouts of kLength steps.
  std::unique_ptr<Algorithm> NewPpo(const std::vector<std::string>& overrides) {
    SetTorchThreads(1);
    config_ =
        Must(ParseConfig("env.name = 'x'\nactors.envs = 6\nmodel.hidden = [16, 8]\n"
                         "learner = {rollout = 5, batch_size = 30, epochs = 4}",
                         "test", overrides));
    buffer_ = Must(ReplayBuffer::Create({.capacity = kSteps,
                                         .spec = row_,
                                         .sampler = Fifo{},
                                         .window = Rollout{kLength},
                                         .device = device()}));
    return Must(CreateAlgorithm({config_, env_, buffer_->batch_spec(), NewLane(), NewLane()}));
  }

  // Random steps with masks and episode ends, in the order of a batch.
  Block RandomSteps(uint64_t seed) const {
    Block steps = Must(Block::Create(row_, kSteps, Must(Device::Open("cpu"))));
    std::mt19937_64 random(seed);
    std::normal_distribution<float> normal;
    for (const char* name : {"obs", "next_obs", "value_obs", "next_value_obs", "reward"}) {
      for (float& value : steps.values<float>(name)) value = normal(random);
    }
    for (int64_t i = 0; i < kSteps; ++i) {
      const auto action = steps.values<int64_t>("action")[i] = static_cast<int64_t>(random() % 3);
      for (int64_t a = 0; a < 3; ++a) {
        steps.values<bool>("action_mask")[3 * i + a] = a == action || random() % 4 != 0;
      }
      steps.values<float>("log_prob")[i] = -0.9F + 0.2F * normal(random);
      steps.values<bool>("terminated")[i] = random() % 6 == 0;
      steps.values<bool>("truncated")[i] = random() % 6 == 0;
    }
    return steps;
  }

  absl::StatusOr<Algorithm::Outcome> Train(Algorithm& ppo, const Block& steps,
                                           const Algorithm::Lesson& lesson) {
    std::vector<Column> columns;
    columns.reserve(row_.size());
    for (size_t i = 0; i < row_.size(); ++i) columns.push_back({steps.data(i), row_[i].bytes()});
    Must(buffer_->Add({kSteps, columns, std::vector<int64_t>{0}}));
    return ppo.Train(Must(buffer_->Sample(kEnvs, ppo.stream())), lesson);
  }

  void TrainOnFixedBatches(Algorithm& ppo, int64_t first, int64_t last) {
    for (int64_t version = first; version < last; ++version) {
      Must(Train(ppo, RandomSteps(version), {.version = version, .learning_rate = Rate(version)}));
    }
  }

  static double Rate(int64_t version) { return 3e-3 * (1 - static_cast<double>(version) / 30); }

  // The policy's probabilities for `rows` steps, from `first` on.
  static std::vector<float> Ask(Policy& policy, const Block& steps, int64_t first, int64_t rows) {
    const Block& request = policy.Request(rows);
    for (const char* name : {"obs", "action_mask"}) {
      AsTensor(request, name)
          .narrow(0, 0, rows)
          .copy_(AsTensor(steps, name).narrow(0, first, rows));
    }
    return ToVector(Must(policy.Answer(rows)).action_probs.first(3 * rows));
  }

  EnvSpec env_ = {
      Must(Spec::Create({{"obs", {4}}, {"value_obs", {2, 3}}, {"action_mask", {3}, DType::kBool}})),
      3};
  Spec row_ = Must(RecordedSpec(env_));
  Config config_;
  std::unique_ptr<ReplayBuffer> buffer_;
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
        advantage[t] += gamma * config.ppo.lambda * (target[t + 1] - value[t + 1]);
      }
      target[t] = value[t] + rho[t] * advantage[t];
    }
    advantage = (advantage - advantage.mean()) / advantage.std(/*unbiased=*/false);

    adam_->param_groups()[0].options().set_lr(learning_rate);
    for (int64_t epoch = 0; epoch < config.learner.epochs; ++epoch) {
      const at::Tensor clipped = ratio().clamp(1 - config.ppo.clip, 1 + config.ppo.clip);
      const at::Tensor gain = at::min(ratio() * advantage, clipped * advantage).mean();
      const at::Tensor entropy = -(log_probs().exp() * log_probs()).sum(1).mean();
      const at::Tensor error = at::mse_loss(Run("value", field("value_obs")).view(-1), target) / 2;
      adam_->zero_grad();
      (config.ppo.value_weight * error - gain - config.ppo.entropy_weight * entropy).backward();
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
  const auto ppo = NewPpo({});
  const Arrays start = Must(ppo->Save());
  EagerPpo eager(start);
  TrainOnFixedBatches(*ppo, 0, 25);
  for (int64_t version = 0; version < 25; ++version) {
    eager.Train(RandomSteps(version), config_, Rate(version));
  }
  const Arrays end = Must(ppo->Save());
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

TEST_P(PpoTest, ResumingGivesTheWeightsOfAnUnbrokenRun) {
  const std::vector<std::string> shuffled = {"learner.batch_size=8"};
  const auto unbroken = NewPpo(shuffled);
  TrainOnFixedBatches(*unbroken, 0, 3);
  const Arrays halfway = Must(unbroken->Save());
  TrainOnFixedBatches(*unbroken, 3, 6);
  const auto resumed = NewPpo(shuffled);
  Must(resumed->Load(halfway));
  TrainOnFixedBatches(*resumed, 3, 6);
  EXPECT_TRUE(Must(resumed->Save()) == Must(unbroken->Save()));
  EXPECT_TRUE(Fails(NewPpo({"model.hidden=[16, 9]"})->Load(halfway), "does not fit the model"));
}

TEST_P(PpoTest, ActingAndTrainingAgreeOnTheProbabilitiesOfThePublishedWeights) {
  const auto ppo = NewPpo({"ppo.clip=1e-4"});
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
  EXPECT_EQ(Must(Train(*ppo, steps, {.learning_rate = 0})).losses.at("clip_fraction"), 0);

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

TEST_P(PpoTest, StaleAndSurplusStepsLeaveNoTraceEvenIfTheyHoldNaN) {
  const auto train = [&](bool poisoned) {
    const auto ppo = NewPpo({"learner.batch_size=8"});
    const Block steps = RandomSteps(1);
    AsTensor(steps, "policy_version").fill_(1).narrow(0, 3, 4).zero_();
    for (const char* name :
         {"obs", "next_obs", "value_obs", "next_value_obs", "reward", "log_prob"}) {
      if (!poisoned) break;
      AsTensor(steps, name).narrow(0, 3, 4).fill_(NAN);
      AsTensor(steps, name).narrow(0, 24, 6).fill_(NAN);
    }
    Must(Train(*ppo, steps, {.learning_rate = 1e-2, .oldest_version = 1, .max_steps = 20}));
    return Must(ppo->Save());
  };
  EXPECT_TRUE(train(true) == train(false));
}

TEST_P(PpoTest, EveryStepCountsOnceAnEpochEvenIfUpdatesDoNotDivideTheBatch) {
  const auto ppo = NewPpo({"learner.batch_size=29", "learner.epochs=1", "learner.gamma=0"});
  const Block steps = RandomSteps(1);
  AsTensor(steps, "value_obs").zero_();  // With zero biases, every value is 0.
  AsTensor(steps, "log_prob").fill_(-20);
  for (int64_t rewarded = 0; rewarded < kSteps; ++rewarded) {
    AsTensor(steps, "reward").zero_()[rewarded] = 2;
    // Its loss of 2 is shared by the steps of one of two updates, which are then averaged.
    const double steps_in_its_update = 1 / Must(Train(*ppo, steps, {})).losses.at("value_loss");
    EXPECT_NEAR(steps_in_its_update, std::round(steps_in_its_update), 1e-4);
    EXPECT_THAT(steps_in_its_update, testing::AllOf(testing::Gt(9), testing::Lt(21)));
  }
}

TEST_P(PpoTest, StopsBetweenUpdatesAndReportsALossThatIsNotFinite) {
  const auto ppo = NewPpo({"learner.batch_size=15"});
  const Block steps = RandomSteps(1);
  EXPECT_FALSE(Must(Train(*ppo, steps, {.stop = [] { return true; }})).saw_every_step);
  EXPECT_EQ(Must(ppo->Save()).at("adam.step").values[0], 1);
  steps.values<float>("reward")[0] = 3e38F;
  EXPECT_TRUE(Fails(Train(*ppo, steps, {}), "training diverged", absl::StatusCode::kInternal));
}

}  // namespace
}  // namespace rollpack
