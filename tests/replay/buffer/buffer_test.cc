#include <atomic>
#include <future>
#include <numeric>

#include "tests/replay/steps.h"

namespace rollpack {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;

TEST(Buffer, FinalObservationSurvivesTheReset) {
  const auto buffer = MakeBuffer({.capacity = 8, .sampler = Fifo{}});
  Must(Add(*buffer, {{9, 10}, {10, 11}, {50, 51}}));
  const Batch batch = Must(buffer->Sample(3));
  EXPECT_THAT(Values(batch.block(), "obs"), ElementsAre(9, 10, 50));
  EXPECT_THAT(Values(batch.block(), "next_obs"), ElementsAre(10, 11, 51));
}

TEST(Buffer, SuccessorsAreKeptOnceWhileStreamsInterleave) {
  const Spec spec = Must(Spec::Create({{"obs", {50}}, {"next_obs", {50}}}));
  const auto buffer = Must(ReplayBuffer::Create({.capacity = 100, .spec = spec}));
  std::vector<float> numbers(200);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  for (size_t t = 0; t < 50; ++t) {
    const std::array<Column, 2> columns = {{{&numbers[t], 400}, {&numbers[t + 1], 400}}};
    Must(buffer->Add({2, columns, std::array<int64_t, 2>{7, 8}}));
  }
  EXPECT_EQ(buffer->stats().bytes, 102 * 200 + 100 * 8) << "102 frames, and two indices a row";
}

TEST(Buffer, AWindowAtTheWriteHeadOrOverOverwrittenRowsIsNotOffered) {
  const auto buffer = MakeBuffer({.capacity = 4, .window = Rollout{3}});
  Must(Add(*buffer, {{0}, {1}}));
  EXPECT_TRUE(
      Fails(buffer->Sample(1, nullptr, kNoWait), "0 are ready", StatusCode::kDeadlineExceeded));
  Must(Add(*buffer, {{2}, {3}}));
  EXPECT_THAT(SampleTags(*buffer, 2), ElementsAre(0, 1, 2, 0, 1, 2));
  Must(Add(*buffer, {{4}}));
  EXPECT_EQ(buffer->stats().windows_ready, 0);
  Must(Add(*buffer, {{5}}));
  EXPECT_THAT(SampleTags(*buffer, 1), ElementsAre(3, 4, 5));
}

TEST(Buffer, AClosedStreamsRowsNeverJoinLaterOnes) {
  const auto buffer = MakeBuffer({.capacity = 8, .sampler = Fifo{}, .window = Rollout{2}});
  Must(Add(*buffer, {{1}}));
  buffer->CloseStream(0);
  Must(Add(*buffer, {{2}, {3}}));
  EXPECT_THAT(SampleTags(*buffer, 1), ElementsAre(2, 3));
  EXPECT_EQ(buffer->stats().unfinished, 1);
}

// Pearson's statistic against equal shares. With 9 degrees of freedom, 28 has p < 0.001.
double ChiSquare(const std::vector<int32_t>& draws, int32_t first) {
  double sum = 0;
  const double expected = static_cast<double>(draws.size()) / 10;
  for (int32_t tag = first; tag < first + 10; ++tag) {
    const double error = static_cast<double>(std::ranges::count(draws, tag)) - expected;
    sum += error * error / expected;
  }
  return sum;
}

TEST(Buffer, UniformDrawsTheRowsThatAreLeftEqually) {
  const auto buffer = MakeBuffer({.capacity = 10, .seed = 3});
  for (int32_t t = 0; t < 25; ++t) Must(Add(*buffer, {{t}}));
  std::vector<int32_t> draws = SampleTags(*buffer, 50'000);
  EXPECT_THAT(draws, Each(testing::AllOf(testing::Ge(15), testing::Lt(25))));
  EXPECT_LT(ChiSquare(draws, 15), 28);
  std::fill_n(draws.begin(), 1000, 24);
  EXPECT_GT(ChiSquare(draws, 15), 28) << "a sampler with a 2% bias would be rejected";
}

TEST(Buffer, AFullQueueMakesAddWaitUntilASampleMakesRoom) {
  const auto buffer = MakeBuffer({.capacity = 2, .sampler = Fifo{}});
  Must(Add(*buffer, {{1}, {2}}));
  EXPECT_TRUE(Fails(Add(*buffer, {{3}}), "stayed full", StatusCode::kDeadlineExceeded));
  auto added = std::async([&] { return Add(*buffer, {{3}}, {0}, std::nullopt); });
  EXPECT_THAT(SampleTags(*buffer, 1), ElementsAre(1));
  Must(added.get());
  EXPECT_THAT(SampleTags(*buffer, 2), ElementsAre(2, 3));
}

// Stream 0 adds a row in one round of `pace`, and none after `last_round`.
ReplayStats RunBesideASlowStream(int pace, int last_round, int64_t batch) {
  const auto buffer = MakeBuffer({.capacity = 1024, .sampler = Fifo{}, .window = Rollout{32}});
  auto consumer = std::async([&] {
    for (auto next = buffer->Sample(batch); next.ok(); next = buffer->Sample(batch)) {
      const std::vector<int32_t> tags = Values(next->block());
      for (size_t i = 0; i < tags.size(); ++i) EXPECT_EQ(tags[i], tags[i / 32 * 32] + i % 32);
    }
  });
  for (int32_t round = 0; round < 3200; ++round) {
    if (round % pace == 0 && round <= last_round) {
      Must(Add(*buffer, {{round / pace}}, {0}, std::nullopt));
    }
    for (int64_t stream = 1; stream < 8; ++stream) {
      Must(Add(*buffer, {{round}}, {stream}, std::nullopt));
    }
  }
  buffer->Close();
  consumer.get();
  return buffer->stats();
}

TEST(Buffer, ASlowStreamNeitherBlocksTheQueueNorLosesRows) {
  EXPECT_EQ(RunBesideASlowStream(10, 3200, 8).delivered, 7 * 3200 + 320);
}

TEST(Buffer, ADeadStreamsRowsAreDroppedAndCountedWhenTheirRoomIsNeeded) {
  const ReplayStats roomy = RunBesideASlowStream(1, 9, 8);
  EXPECT_EQ(roomy.delivered, 7 * 3200);
  EXPECT_EQ(roomy.size + roomy.stalled, 10);
  const ReplayStats tight = RunBesideASlowStream(1, 9, 32);
  EXPECT_GE(tight.stalled, 10);
  EXPECT_EQ(tight.added, tight.delivered + tight.stalled + tight.size);
}

TEST(Buffer, BatchSizesThatWouldBlockBothSidesAreAnError) {
  const auto buffer = MakeBuffer({.capacity = 3, .sampler = Fifo{}});
  Must(Add(*buffer, {{1}, {2}}));
  auto sampled = std::async([&] { return buffer->Sample(3); });
  EXPECT_TRUE(Fails(Add(*buffer, {{3}, {4}}, {0}, std::nullopt), "raise the capacity"));
  Must(Add(*buffer, {{3}}));
  EXPECT_THAT(Values(Must(sampled.get()).block()), ElementsAre(1, 2, 3));
}

TEST(Buffer, CloseEndsWaitsAndAQueueGivesWhatRemains) {
  const auto buffer = MakeBuffer({.capacity = 8, .sampler = Fifo{}});
  Must(Add(*buffer, {{1}, {2}}));
  auto sampled = std::async([&] { return buffer->Sample(4); });
  buffer->Close();
  EXPECT_THAT(Values(Must(sampled.get()).block()), ElementsAre(1, 2));
  EXPECT_TRUE(Fails(buffer->Sample(4), "closed", StatusCode::kOutOfRange));
  EXPECT_TRUE(Fails(Add(*buffer, {{3}}), "closed", StatusCode::kOutOfRange));
}

TEST(Buffer, FourWritersNeverTearARow) {
  const auto buffer = MakeBuffer({.capacity = 8});
  std::atomic<bool> stop = false;
  std::vector<std::jthread> writers;
  writers.reserve(4);
  for (int32_t writer = 0; writer < 4; ++writer) {
    writers.emplace_back([&, writer] {
      for (int32_t n = writer; !stop; n += 4) Must(Add(*buffer, {{n, n, n}}, {writer}));
    });
  }
  for (int i = 0; i < 500; ++i) {
    const Batch batch = Must(buffer->Sample(16));
    EXPECT_EQ(Values(batch.block(), "obs"), Values(batch.block()));
    EXPECT_EQ(Values(batch.block(), "next_obs"), Values(batch.block()));
  }
  stop = true;
}

TEST(Buffer, BadArgumentsAreNamedAndChangeNothing) {
  const Spec spec = Must(Spec::Create({{"obs", {1 << 20}}}));
  EXPECT_TRUE(Fails(ReplayBuffer::Create({.capacity = 0, .spec = spec}), "capacity: got 0"));
  EXPECT_TRUE(Fails(ReplayBuffer::Create({.capacity = 4, .spec = spec, .window = Rollout{5}}),
                    "length: got 5"));
  EXPECT_TRUE(Fails(ReplayBuffer::Create({.capacity = 1 << 30, .spec = spec}), "needs 45036",
                    StatusCode::kResourceExhausted));
  const auto buffer = MakeBuffer({.capacity = 4, .sampler = Fifo{}, .window = Rollout{2}});
  EXPECT_TRUE(Fails(Add(*buffer, {{1}, {2}}, {}), "streams"));
  EXPECT_TRUE(Fails(Add(*buffer, {{1}, {2}}, {0, 1, 2}), "streams: got 3 for 2 rows"));
  EXPECT_TRUE(Fails(Add(*buffer, std::vector<Step>(5)), "cannot add 5 rows"));
  EXPECT_TRUE(Fails(buffer->Sample(3), "can never fill a batch of 3 x 2 rows"));
  EXPECT_TRUE(Fails(buffer->Sample(0), "got 0"));
  EXPECT_EQ(buffer->stats().added, 0);
}

}  // namespace
}  // namespace rollpack
