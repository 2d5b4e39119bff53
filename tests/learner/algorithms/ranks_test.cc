// Several learners, as threads of one process.

#include <barrier>
#include <future>

#include "tests/learner/fixture.h"

namespace rollpack {
namespace {

// The collectives of two ranks on the CPU.
class ThreadRank final : public RankGroup {
 public:
  struct Shared {
    std::barrier<> both{2};
    std::array<std::string, 2> bytes;
  };

  ThreadRank(int64_t rank, Shared& shared) : RankGroup({rank, 2}), shared_(shared) {}

  absl::StatusOr<std::vector<std::string>> Exchange(const std::string& own) override {
    shared_.bytes[place().rank] = own;
    shared_.both.arrive_and_wait();
    std::vector<std::string> all(shared_.bytes.begin(), shared_.bytes.end());
    shared_.both.arrive_and_wait();
    return all;
  }

  absl::Status Sum(const Block& values, Stream /*stream*/) override {
    const bool is_gradient = values.spec()[0].dtype == DType::kFloat32;
    gradient_sums += is_gradient ? 1 : 0;
    is_gradient ? SumOf<float>(values) : SumOf<double>(values);
    return absl::OkStatus();
  }

  int64_t gradient_sums = 0;

 private:
  template <typename T>
  void SumOf(const Block& block) {
    const std::span<T> values = block.values<T>(block.spec()[0].name);
    const auto all = Must(Exchange({reinterpret_cast<char*>(values.data()), values.size_bytes()}));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = reinterpret_cast<const T*>(all[0].data())[i] +
                  reinterpret_cast<const T*>(all[1].data())[i];
  }

  Shared& shared_;
};

class RanksTest : public LearnerTest {
 protected:
  static constexpr int64_t kHalf = kSteps / 2;
  struct Result {
    Arrays arrays;
    TrainStats stats;
  };
  // The first step and the number of steps that a rank trains on, of each batch. 0 sits out.
  using Share = std::pair<int64_t, int64_t>;

  Result TrainRank(RankGroup& ranks, int64_t batch_size, Share share, int64_t contributors) {
    const Config config = Must(ParseConfig(
        absl::StrCat("env.name = 'x'\nmodel.hidden = [16, 8]\nactors.envs = ", batch_size / kLength,
                     "\nlearner = {rollout = 5, epochs = 4, batch_size = ", batch_size, "}"),
        "test", overrides_));
    const AlgorithmSpec spec = Must(AlgorithmSpec::For(config, env_));
    const auto buffer = Must(ReplayBuffer::Create(spec.replay));
    DefaultBackend backend;
    Timeline timeline;
    const auto stream = [&] {
      return Must(backend.CreateStream(device(), Device::Priority::kNormal));
    };
    const auto learner =
        Must(Learner::Create(config, env_, spec, buffer->batch_spec(),
                             {stream(), stream(), nullptr}, timeline, backend, ranks));
    for (const Block& steps : batches_) {
      const TrainOptions options = {.learning_rate = 0.01, .contributors = contributors};
      if (share.second == 0) {
        Must(learner->SitOut(options));
        continue;
      }
      std::vector<Column> columns;
      for (const Field& field : spec.replay.spec.fields()) {
        columns.push_back(
            {steps.data(Must(steps.spec().Find(field.name))) + share.first * field.bytes(),
             field.bytes()});
      }
      Must(buffer->Add({share.second, columns, std::vector<int64_t>{0}}));
      Must(learner->Train(Must(buffer->Sample(spec.windows)), options, *buffer));
    }
    return {Save(*learner), Must(learner->Collect())};
  }

  std::array<Result, 2> TrainBoth(Share first, Share second) {
    ThreadRank::Shared shared;
    std::array ranks = {ThreadRank(0, shared), ThreadRank(1, shared)};
    const int64_t contributors = second.second > 0 ? 2 : 1;
    auto other = std::async(std::launch::async,
                            [&] { return TrainRank(ranks[1], kHalf, second, contributors); });
    std::array results = {TrainRank(ranks[0], kHalf, first, contributors), other.get()};
    EXPECT_EQ(ranks[0].gradient_sums, results[0].stats.updates);
    EXPECT_TRUE(results[0].arrays == results[1].arrays);
    return results;
  }

  static double Distance(const Arrays& one, const Arrays& other) {
    double most = 0;
    for (const auto& [name, array] : one) {
      for (size_t i = 0; i < array.values.size(); ++i)
        most = std::max<double>(most, std::abs(array.values[i] - other.at(name).values[i]));
    }
    return most;
  }

  std::vector<std::string> overrides_ = {"ppo.normalize_obs=true", "ppo.normalize_rewards=true"};
  std::vector<Block> batches_ = {RandomSteps(1), RandomSteps(2), RandomSteps(3)};
};
INSTANTIATE_TEST_SUITE_P(Devices, RanksTest, testing::Values("cpu"));

TEST_P(RanksTest, TwoRanksWithHalfTheBatchMakeTheUpdatesOfOneRank) {
  const Result whole = TrainRank(RankGroup::Alone(), kSteps, {0, kSteps}, 1);
  const auto halves = TrainBoth({0, kHalf}, {kHalf, kHalf});
  EXPECT_EQ(halves[0].stats.updates, 12);
  EXPECT_LT(Distance(whole.arrays, halves[0].arrays), 1e-4);
  EXPECT_GT(Distance(whole.arrays, TrainBoth({0, kHalf}, {0, kHalf})[0].arrays), 1e-2);
}

TEST_P(RanksTest, ARankThatSitsOutChangesNothingAndCountsNothing) {
  const Result alone = TrainRank(RankGroup::Alone(), kHalf, {0, kHalf}, 1);
  const auto both = TrainBoth({0, kHalf}, {0, 0});
  EXPECT_TRUE(both[1].arrays == alone.arrays);
  EXPECT_EQ(both[0].stats.used, 3 * kHalf);
  EXPECT_EQ(both[1].stats.steps, 0);
  EXPECT_EQ(both[1].stats.updates, 0);
}

TEST_P(RanksTest, TheRanksEndABatchEarlyByTheirMeanDivergence) {
  overrides_.emplace_back("ppo.target_kl=1e-6");
  const Result whole = TrainRank(RankGroup::Alone(), kSteps, {0, kSteps}, 1);
  EXPECT_LT(whole.stats.updates, 12);
  EXPECT_EQ(TrainBoth({0, kHalf}, {kHalf, kHalf})[1].stats.updates, whole.stats.updates);
}

}  // namespace
}  // namespace rollpack
