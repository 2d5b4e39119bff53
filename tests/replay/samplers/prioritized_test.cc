#include <future>
#include <numeric>

#include "replay/samplers/sum_tree.h"
#include "tests/replay/steps.h"

namespace rollpack {
namespace {

absl::Status Update(ReplayBuffer& buffer, const std::vector<int64_t>& ids,
                    const std::vector<double>& priorities) {
  return buffer.UpdatePriorities(ids, priorities);
}

// Rows 0, 1, ... with these priorities, and alpha = beta = 1.
std::unique_ptr<ReplayBuffer> WithPriorities(const std::vector<double>& priorities) {
  auto buffer = MakeBuffer({.capacity = std::ssize(priorities), .sampler = Prioritized{1, 1, 0}});
  std::vector<int64_t> ids(priorities.size());
  Must(Add(*buffer, std::vector<Step>(ids.size()), {0}, kNoWait, ids));
  Must(Update(*buffer, ids, priorities));
  return buffer;
}

void ExpectProbabilities(ReplayBuffer& buffer, const std::map<int64_t, double>& expected) {
  const Batch batch = Must(buffer.Sample(500));
  std::map<int64_t, double> seen;
  for (int64_t i = 0; i < 500; ++i) seen[batch.ids()[i]] = batch.probabilities()[i];
  EXPECT_EQ(seen, expected);
}

TEST(Prioritized, WeightsAreRelativeToTheLargestInTheBuffer) {
  const auto buffer = WithPriorities({1, 2, 3, 4});
  ExpectProbabilities(*buffer, {{0, 0.1}, {1, 0.2}, {2, 0.3}, {3, 0.4}});
  for (int i = 0; i < 50; ++i) {
    const Batch batch = Must(buffer->Sample(1));
    EXPECT_FLOAT_EQ(batch.weights()[0], 1.0F / (batch.ids()[0] + 1));
    EXPECT_EQ(Must(buffer->Sample(1, nullptr, {}, /*beta=*/0)).weights()[0], 1);
  }
}

TEST(Prioritized, DrawsFollowThePrioritiesThroughSeveralLevels) {
  std::vector<double> priorities(100);
  std::iota(priorities.begin(), priorities.end(), 1);
  const Batch batch = Must(WithPriorities(priorities)->Sample(200'000));
  std::vector<double> counts(100);
  for (const int64_t id : batch.ids()) ++counts[id];
  const auto chi_square = [&](double alpha) {
    double total = 0;
    for (const double priority : priorities) total += std::pow(priority, alpha);
    double sum = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
      const double expected = 200'000 * std::pow(priorities[i], alpha) / total;
      sum += std::pow(counts[i] - expected, 2) / expected;
    }
    return sum;
  };
  // With 99 degrees of freedom, 149 has p < 0.001.
  EXPECT_LT(chi_square(1), 149);
  EXPECT_GT(chi_square(0.9), 149) << "a sampler with a slightly wrong alpha would be rejected";
}

TEST(Prioritized, AHugePriorityLeavesNoDrift) {
  const auto buffer = WithPriorities({1, 1});
  Must(Update(*buffer, {0}, {1e17}));
  Must(buffer->Sample(1));
  Must(Update(*buffer, {0}, {1}));
  ExpectProbabilities(*buffer, {{0, 0.5}, {1, 0.5}});
}

TEST(SumTree, EitherEndOfTheRangeFindsALeafWithMass) {
  for (const int64_t leaves : {8, 1000}) {
    SumTree tree(leaves);
    tree.Set(1, 0.1);
    tree.Set(2, 0.2);
    std::array<double, 3> targets = {0, tree.Total(), 2 * tree.Total()};
    std::array<int64_t, 3> found{};
    tree.Find(targets, found);
    EXPECT_THAT(found, testing::ElementsAre(1, 2, 2));
  }
}

TEST(Prioritized, ABadPriorityBesideGoodOnesChangesNothing) {
  const auto buffer = WithPriorities({1, 3});
  for (const double bad : {std::nan(""), HUGE_VAL, -1.0, 1e300}) {
    EXPECT_TRUE(Fails(Update(*buffer, {0, 1}, {5, bad}), "priorities: "));
  }
  EXPECT_TRUE(Fails(Update(*buffer, {0, 2}, {5, 5}), "no row ever had the id 2"));
  EXPECT_TRUE(Fails(Update(*buffer, {0, 1}, {5, 5, 5}), "got 3 for 2 rows"));
  ExpectProbabilities(*buffer, {{0, 0.25}, {1, 0.75}});
}

TEST(Prioritized, AStaleUpdateIsCountedAndANewRowGetsTheHighestPrioritySoFar) {
  const auto buffer = WithPriorities({3, 1});
  Must(Add(*buffer, {{}}));
  Must(Update(*buffer, {0}, {100}));
  EXPECT_EQ(buffer->stats().stale_updates, 1);
  ExpectProbabilities(*buffer, {{1, 0.25}, {2, 0.75}});
}

TEST(Prioritized, SampleWaitsWhileEveryPriorityIsZero) {
  const auto buffer = WithPriorities({0, 0});
  EXPECT_TRUE(Fails(buffer->Sample(1, nullptr, kNoWait), "all their priorities are 0",
                    absl::StatusCode::kDeadlineExceeded));
  auto sampled = std::async([&] { return Must(buffer->Sample(1)).ids()[0]; });
  Must(Update(*buffer, {1}, {2}));
  EXPECT_EQ(sampled.get(), 1);
}

TEST(Prioritized, ThreadsMayAddSampleUpdateAndSaveAtOnce) {
  const auto buffer = MakeBuffer({.capacity = 32, .sampler = Prioritized{}, .window = Rollout{2}});
  const TempFolder folder;
  const auto work = [&](int32_t stream) {
    for (int32_t t = 0; t < 300; t += 2) {
      Must(Add(*buffer, {{t}, {t + 1}}, {stream}, /*timeout=*/{}));
      const Batch batch = Must(buffer->Sample(1));
      EXPECT_EQ(Values(batch.block())[1], Values(batch.block())[0] + 1);
      Must(Update(*buffer, ToVector(batch.ids()), {1.0 + t}));
      if (t % 100 == 0) Must(buffer->Save(folder / "buffer"));
    }
  };
  std::array workers = {std::async(work, 0), std::async(work, 1), std::async(work, 2)};
  for (std::future<void>& worker : workers) worker.get();
  EXPECT_EQ(Must(ReplayBuffer::Load(folder / "buffer"))->stats().size, 32);
}

}  // namespace
}  // namespace rollpack
