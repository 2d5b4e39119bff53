#include <future>

#include "tests/replay/steps.h"

namespace rollpack {
namespace {

TEST(Limiter, InsertsTimesRatioMinusSamplesStaysInItsRange) {
  const auto buffer = MakeBuffer({.capacity = 16, .limiter = RateLimit{2, 3, 2}});
  Must(Add(*buffer, {{}, {}}));
  EXPECT_TRUE(Fails(buffer->Sample(1, nullptr, kNoWait), "the limiter waits",
                    absl::StatusCode::kDeadlineExceeded));
  const auto lead = [&] { return 2 * buffer->stats().added - buffer->stats().windows_sampled; };
  for (int round = 0; round < 20; ++round) {
    while (Add(*buffer, {{}}).ok()) continue;
    EXPECT_EQ(lead(), 8);
    while (buffer->Sample(1, nullptr, kNoWait).ok()) continue;
    EXPECT_EQ(lead(), 4);
  }
}

TEST(Limiter, WarmUpPassesTheMinimumAndThenBothSidesKeepPace) {
  const auto buffer = MakeBuffer({.capacity = 1000, .limiter = RateLimit{2, 100, 36}});
  auto sampler = std::async([&] {
    while (buffer->Sample(8).ok()) continue;
  });
  for (int i = 0; i < 50; ++i) Must(Add(*buffer, std::vector<Step>(32), {0}, std::nullopt));
  EXPECT_TRUE(Eventually([&] { return buffer->stats().windows_sampled == 3032; }));
  buffer->Close();
  sampler.get();
  EXPECT_EQ(buffer->stats().windows_sampled, 3032) << "the last multiple of 8 up to 3200 - 164";
}

TEST(Limiter, TheMinimumCountsWhatCanBeSampled) {
  const auto buffer =
      MakeBuffer({.capacity = 64, .window = Rollout{4}, .limiter = RateLimit{1, 2, 1}});
  for (int i = 0; i < 7; ++i) Must(Add(*buffer, {{}}));
  EXPECT_FALSE(buffer->Sample(1, nullptr, kNoWait).ok());
  Must(Add(*buffer, {{}}));
  EXPECT_TRUE(buffer->Sample(1, nullptr, kNoWait).ok());
}

TEST(Limiter, ARangeTooNarrowForOneBatchOfEachKindIsRefused) {
  const auto buffer = MakeBuffer({.capacity = 1000, .limiter = RateLimit{2, 100, 35}});
  Must(Add(*buffer, std::vector<Step>(100)));
  Must(buffer->Sample(8));
  EXPECT_TRUE(Fails(Add(*buffer, std::vector<Step>(32), {0}, std::nullopt), "from 35 to 36"));
  EXPECT_TRUE(Fails(buffer->Sample(69), "would block each other"));
  const auto create = [&](SamplerOptions sampler, RateLimit limit) {
    return ReplayBuffer::Create(
        {.capacity = 9, .fields_follow = true, .sampler = sampler, .limiter = limit});
  };
  EXPECT_TRUE(Fails(create(Uniform{}, {2, 3, 1}), "from 1 to 1.5"));
  EXPECT_TRUE(Fails(create(Uniform{}, {2, 10, 9}), "min_size: got 10"));
  EXPECT_TRUE(Fails(create(Fifo{}, {1, 1, 9}), "takes no limiter"));
}

TEST(Limiter, CloseEndsAnAddThatWaits) {
  const auto buffer = MakeBuffer({.capacity = 8, .limiter = RateLimit{1, 1, 1}});
  Must(Add(*buffer, {{}, {}}));
  auto added = std::async([&] { return Add(*buffer, {{}}, {0}, std::nullopt); });
  buffer->Close();
  EXPECT_TRUE(absl::IsOutOfRange(added.get()));
}

TEST(Limiter, CanBeReplacedByAValidOne) {
  const auto buffer = MakeBuffer({.capacity = 64, .limiter = RateLimit{1, 1, 1}});
  Must(Add(*buffer, {{1}, {2}}));
  EXPECT_TRUE(Fails(buffer->SetLimiter(RateLimit{1, 65, 9}), "min_size"));
  EXPECT_TRUE(absl::IsDeadlineExceeded(Add(*buffer, {{3}})));
  Must(buffer->SetLimiter(RateLimit{1, 1, 2}));
  Must(Add(*buffer, {{3}}));
}

}  // namespace
}  // namespace rollpack
