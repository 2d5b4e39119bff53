// A learner and its buffer, on each kind of device.
#ifndef ROLLPACK_TESTS_LEARNER_FIXTURE_H_
#define ROLLPACK_TESTS_LEARNER_FIXTURE_H_

#include <random>

#include "learner/network/torch/torch_backend.h"
#include "learner/training/learner.h"
#include "rollpack/service/recorded_spec.h"
#include "rollpack/torch.h"
#include "tests/support/checks.h"
#include "tests/support/late_device.h"

namespace rollpack {

inline constexpr int64_t kEnvs = 6;
inline constexpr int64_t kLength = 5;
inline constexpr int64_t kSteps = kEnvs * kLength;

// Runs the learner's work on the late device, and warms a capture up as CUDA's stream does.
class LateComputeStream final : public ComputeStream {
 public:
  explicit LateComputeStream(Parts parts) : ComputeStream(std::move(parts)) {}

  absl::Status Run(const Work& work) override {
    dynamic_cast<LateDevice&>(*device()).Launch(stream(), [work] { Must(work()); });
    return absl::OkStatus();
  }

  absl::StatusOr<Graph> Capture(Work work) override {
    Must(Run(work));
    Must(Finish());
    return [this, work] { return Run(work); };
  }
};

class LearnerTest : public OnEachDevice {
 protected:
  std::unique_ptr<ComputeStream> NewStream() {
    if (GetParam() != "late")
      return Must(backend_.CreateStream(device(), Device::Priority::kNormal));
    return std::make_unique<LateComputeStream>(
        Must(ComputeStream::Parts::Create(device(), Device::Priority::kNormal)));
  }

  // PPO's batches are kEnvs rollouts of kLength steps.
  std::unique_ptr<Learner> NewLearner(const std::vector<std::string>& overrides) {
    config_ =
        Must(ParseConfig("env.name = 'x'\nactors.envs = 6\nmodel.hidden = [16, 8]\n"
                         "learner = {rollout = 5, batch_size = 30, epochs = 4}",
                         "test", overrides));
    Must(backend_.OpenDevice(device()->name(), config_));  // Loads LibTorch if the model needs it.
    spec_ = Must(AlgorithmSpec::For(config_, env_));
    spec_.replay.device = device();
    spec_.replay.limiter.reset();
    buffer_ = Must(ReplayBuffer::Create(spec_.replay));
    return Must(Learner::Create(config_, env_, spec_, buffer_->batch_spec(),
                                {NewStream(), NewStream(), NewStream()}, timeline_, backend_));
  }

  // Random steps with masks and episode ends, in the order of a batch.
  Block RandomSteps(uint64_t seed) const {
    Block steps = Must(Block::Create(Must(RecordedSpec(env_)), kSteps, Must(Device::Open("cpu"))));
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
    ContinueEpisodes(steps);
    return steps;
  }

  // As in a recorded rollout, a step starts where the one before it ended.
  static void ContinueEpisodes(const Block& steps) {
    for (int64_t i = 0; i + 1 < kSteps; ++i) {
      if (steps.values<bool>("terminated")[i] || steps.values<bool>("truncated")[i] ||
          (i + 1) % kLength == 0)
        continue;
      for (const std::string name : {"obs", "value_obs"}) {
        if (steps.spec().Find(name))
          AsTensor(steps, "next_" + name)[i].copy_(AsTensor(steps, name)[i + 1]);
      }
    }
  }

  void Add(const Block& steps) {
    std::vector<Column> columns;
    for (const Field& field : spec_.replay.spec.fields()) {
      columns.push_back({steps.data(Must(steps.spec().Find(field.name))), field.bytes()});
    }
    Must(buffer_->Add({kSteps, columns, std::vector<int64_t>{0}}));
  }

  TrainStats Train(Learner& learner, const TrainOptions& options) {
    Must(learner.Train(Must(buffer_->Sample(spec_.windows, learner.stream())), options, *buffer_));
    Must(buffer_->Flush());
    return Must(learner.Collect());
  }
  TrainStats Train(Learner& learner, const Block& steps, const TrainOptions& options) {
    Add(steps);
    return Train(learner, options);
  }

  static Arrays Save(Learner& learner) { return Must(Must(learner.Snapshot())()); }

  // The policy's answer for `rows` steps, from `first` on.
  static Policy::Reply Answer(Policy& policy, const Block& steps, int64_t first, int64_t rows) {
    const Block& request = policy.Request(rows);
    for (const char* name : {"obs", "action_mask"}) {
      AsTensor(request, name)
          .narrow(0, 0, rows)
          .copy_(AsTensor(steps, name).narrow(0, first, rows));
    }
    return Must(policy.Answer(rows));
  }
  static std::vector<float> Ask(Policy& policy, const Block& steps, int64_t first, int64_t rows) {
    return ToVector(Answer(policy, steps, first, rows).action_probs.first(3 * rows));
  }

  EnvSpec env_ = {
      Must(Spec::Create({{"obs", {4}}, {"value_obs", {2, 3}}, {"action_mask", {3}, DType::kBool}})),
      3};
  Config config_;
  AlgorithmSpec spec_;
  DefaultBackend backend_{[] { return std::make_unique<TorchBackend>(); }};
  Timeline timeline_;
  std::unique_ptr<ReplayBuffer> buffer_;
};

}  // namespace rollpack

#endif  // ROLLPACK_TESTS_LEARNER_FIXTURE_H_
