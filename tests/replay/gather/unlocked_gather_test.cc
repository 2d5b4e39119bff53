// Rows are copied outside the buffer's lock, while other threads overwrite their neighbours.

#include <array>
#include <future>
#include <span>
#include <stop_token>
#include <thread>

#include "rollpack/replay_buffer.h"
#include "tests/support/checks.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

constexpr int64_t kFrameValues = 64;

// One stream, in which frame n is filled with n. Row n has the frames n and n + 1, and its
// successor has n + 1 and n + 2.
absl::Status AddRow(ReplayBuffer& buffer, int32_t n) {
  std::array<int32_t, 3 * kFrameValues> frames{};
  for (int64_t i = 0; i < std::ssize(frames); ++i)
    frames[i] = n + static_cast<int32_t>(i / kFrameValues);
  const float reward = 0;
  const bool terminated = false;
  return buffer.Add(
      {1, std::array<Column, 5>{
              {{&n}, {frames.data()}, {&frames[kFrameValues]}, {&reward}, {&terminated}}}});
}

// Counts the windows that do not hold the values which their ids call for.
int64_t CountTorn(const Batch& batch, int64_t steps) {
  const Block& block = batch.block();
  const Block host = Must(Block::Create(block.spec(), block.rows(), block.device()));
  Must(block.CopyTo(host, nullptr));
  Must(block.device()->Synchronize(nullptr));
  const std::span<int32_t> obs = host.values<int32_t>("obs");
  const std::span<int32_t> next_obs = host.values<int32_t>("next_obs");
  int64_t torn = 0;
  for (int64_t row = 0; row < block.rows(); ++row) {
    const int64_t id = batch.ids()[row];
    bool whole = host.values<int32_t>("n")[row] == id;
    for (int64_t i = 0; i < 2 * kFrameValues; ++i) {
      whole = whole && obs[2 * kFrameValues * row + i] == id + i / kFrameValues &&
              next_obs[2 * kFrameValues * row + i] == id + steps + i / kFrameValues;
    }
    torn += whole ? 0 : 1;
  }
  return torn;
}

using UnlockedGatherTest = OnEachDevice;
ROLLPACK_ON_EACH_DEVICE(UnlockedGatherTest);

TEST_P(UnlockedGatherTest, TwoSamplersSeeWholeRowsWhileAWriterLapsTheRing) {
  const auto stack = [](const char* name) {
    return Field{name, {2, kFrameValues}, DType::kInt32, false, 2};
  };
  const Spec spec = Must(Spec::Create({{"n", {}, DType::kInt32},
                                       stack("obs"),
                                       stack("next_obs"),
                                       {"reward"},
                                       {"terminated", {}, DType::kBool}}));
  for (const int64_t steps : {1, 3}) {
    const auto buffer = Must(
        ReplayBuffer::Create({.capacity = 600,
                              .spec = spec,
                              .window = steps > 1 ? WindowOptions(NStep{steps}) : WindowOptions(),
                              .device = device(),
                              .route = Route::kStaged}));
    const auto sample = [&] {
      int64_t torn = 0;
      for (int i = 0; i < 12 || buffer->stats().evicted < 2000; ++i) {
        torn += CountTorn(Must(buffer->Sample(200)), steps);
        const ReplayStats stats = buffer->stats();
        EXPECT_TRUE(stats.batch_transfers == stats.batches || !device()->is_host());
      }
      return torn;
    };
    const std::jthread writer([&](const std::stop_token& stop) {
      for (int32_t n = 0; !stop.stop_requested(); ++n) Must(AddRow(*buffer, n));
    });
    auto other = std::async(std::launch::async, sample);
    EXPECT_EQ(sample(), 0);
    EXPECT_EQ(other.get(), 0);
  }
}

}  // namespace
}  // namespace rollpack
