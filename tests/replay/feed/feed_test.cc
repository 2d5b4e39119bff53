#include "rollpack/prefetcher.h"
#include "tests/replay/steps.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

using testing::ElementsAre;
using Call = LateDevice::Fault::Call;

// Queues a download of each batch behind it, and never waits until the end. The caller holds the
// batch before last, so a few slots take turns. Returns what the device saw.
std::vector<int32_t> SeenByTheDevice(const std::shared_ptr<Device>& device, int32_t batches) {
  const auto buffer = MakeBuffer({.capacity = 4, .sampler = Fifo{}, .device = device});
  const OwnedStream stream = Must(device->CreateStream(Device::Priority::kNormal));
  const Block seen =
      Must(Block::Create(Must(Spec::Create({{"tag", {}, DType::kInt32}})), batches, device));
  std::optional<Batch> previous;
  for (int32_t i = 0; i < batches; ++i) {
    Must(Add(*buffer, {{i + 1}}));
    const Batch batch = Must(buffer->Sample(1, stream.get()));
    Must(device->Copy(&seen.values<int32_t>("tag")[i], batch.block().data(2), 4, stream.get()));
    previous = batch;
  }
  Must(device->Synchronize(stream.get()));
  return Values(seen);
}

using FeedTest = OnEachDevice;
ROLLPACK_ON_EACH_DEVICE(FeedTest);

TEST_P(FeedTest, AFewSlotsCarryManyBatchesInOrder) {
  EXPECT_THAT(SeenByTheDevice(device(), 7), ElementsAre(1, 2, 3, 4, 5, 6, 7));
}

TEST_P(FeedTest, AHundredHeldBatchesKeepTheirValuesAndOutliveTheBuffer) {
  auto buffer = MakeBuffer({.capacity = 1, .device = device()});
  std::vector<Batch> held;
  for (int32_t i = 0; i < 100; ++i) {
    Must(Add(*buffer, {{i}}));
    held.push_back(Must(buffer->Sample(2)));
  }
  const Block back = Must(Block::Create(buffer->batch_spec(), 2, device()));
  buffer.reset();
  for (int32_t i = 0; i < 100; ++i) {
    Must(held[i].block().CopyTo(back, nullptr));
    Must(device()->Synchronize(nullptr));
    EXPECT_THAT(Values(back), ElementsAre(i, i));
  }
}

TEST(Feed, OrderHoldsHoweverTheStreamsRunAhead) {
  for (uint64_t seed = 0; seed <= 200; ++seed) {
    ASSERT_THAT(SeenByTheDevice(std::make_shared<LateDevice>(seed), 9),
                ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9))
        << seed;
  }
}

// A slot's even event is `copied`, and its odd one `consumed`.
TEST(Feed, TheOrderTestFailsWhenAnyOneWaitIsTakenOut) {
  for (const LateDevice::Fault fault :
       {LateDevice::Fault{Call::kWait, 0}, {Call::kPrecede, 0}, {Call::kPrecede, 1}}) {
    EXPECT_THAT(SeenByTheDevice(std::make_shared<LateDevice>(0, fault), 9),
                testing::Not(ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9)));
  }
}

TEST(Feed, MemoryIsFreedOnlyAfterTheDeviceHasReadIt) {
  const auto device = std::make_shared<LateDevice>();
  bool read = false;
  {
    const auto buffer = MakeBuffer({.capacity = 1, .device = device});
    Must(Add(*buffer, {{1}}));
    const Batch batch = Must(buffer->Sample(1));
    device->Launch(nullptr, [&] { read = true; });
  }
  EXPECT_TRUE(read);
}

TEST(Feed, EachBatchIsOneCopyAndThePoolGrowsOnlyToKeepThreeInFlight) {
  for (const bool keeps_up : {true, false}) {
    const auto device = std::make_shared<LateDevice>();
    const auto buffer = MakeBuffer(
        {.capacity = 8, .window = Rollout{2}, .device = device, .route = Route::kStaged});
    Must(Add(*buffer, {{1}, {2}}));
    for (int i = 0; i < 50; ++i) {
      EXPECT_EQ(Must(buffer->Sample(4)).transfers(), 1);
      if (keeps_up) Must(device->Synchronize(nullptr));
    }
    const int64_t slots = keeps_up ? 1 : 3;
    EXPECT_EQ(device->copies(), 50);
    EXPECT_EQ(buffer->stats().batch_transfers, 50);
    EXPECT_EQ(buffer->stats().batches, 50);
    EXPECT_EQ(device->allocations(), 2 * slots);  // Its block and its upload block.
  }
}

// Holds batches of 4 MB and drops them. Returns how many slots had to be made for that.
int64_t SlotsMadeToHold(ReplayBuffer& buffer, LateDevice& device, int64_t batches) {
  const int64_t before = device.allocations();
  std::vector<Batch> held;
  while (std::ssize(held) < batches) held.push_back(Must(buffer.Sample(1)));
  Must(device.Synchronize(nullptr));
  held.clear();
  return (device.allocations() - before) / 2;
}

TEST(Feed, ThePoolShrinksWhenBatchesAreDroppedUnlessAsManyAreHeldAgainAndAgain) {
  const auto device = std::make_shared<LateDevice>();
  const std::vector<std::byte> row(4 << 20);
  const Spec spec = Must(Spec::Create({{"x", {std::ssize(row)}, DType::kUint8}}));
  const auto buffer = Must(ReplayBuffer::Create({.capacity = 1, .spec = spec, .device = device}));
  const Column column = {row.data(), 0};
  Must(buffer->Add({1, {&column, 1}}));
  EXPECT_EQ(SlotsMadeToHold(*buffer, *device, 12), 12);
  EXPECT_EQ(SlotsMadeToHold(*buffer, *device, 12), 5) << "seven fit in the spare 32 MiB";
  SlotsMadeToHold(*buffer, *device, 12);
  EXPECT_EQ(SlotsMadeToHold(*buffer, *device, 12), 0);
}

TEST(Feed, ASecondStreamSeesTheBatchAndKeepsItsSlot) {
  const auto device = std::make_shared<LateDevice>();
  const auto buffer = MakeBuffer({.capacity = 4, .sampler = Fifo{}, .device = device});
  const OwnedStream other = Must(device->CreateStream(Device::Priority::kNormal));
  std::vector<int32_t> seen;
  for (int32_t i = 0; i < 8; ++i) {
    Must(Add(*buffer, {{i}}));
    const Batch batch = Must(buffer->Sample(1));
    Must(batch.UseOn(other.get()));
    device->Launch(other.get(), [&, block = batch.block()] { seen.push_back(Values(block)[0]); });
    if (i % 4 == 0) Must(device->Synchronize(other.get()));
  }
  Must(device->Synchronize(nullptr));
  Must(device->Synchronize(other.get()));
  EXPECT_THAT(seen, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(Prefetcher, TheNextBatchIsUnderWayWhileThisOneIsHeld) {
  const auto device = std::make_shared<LateDevice>();
  const auto buffer = MakeBuffer({.capacity = 8, .sampler = Fifo{}, .device = device});
  Must(Add(*buffer, {{1}, {2}, {3}, {4}}));
  Prefetcher batches(*buffer, 1, /*depth=*/1);
  const Batch first = Must(batches.Next());
  EXPECT_TRUE(Eventually([&] { return device->kernels() == 2; }));
  const Batch second = Must(batches.Next());
  Must(device->Synchronize(nullptr));
  EXPECT_THAT(Values(first.block()), ElementsAre(1));
  EXPECT_THAT(Values(second.block()), ElementsAre(2));
}

TEST(Prefetcher, AQueueGetsBackWhatWasFetchedAndNeverTaken) {
  const auto buffer = MakeBuffer({.capacity = 8, .sampler = Fifo{}});
  Must(Add(*buffer, {{1}, {2}, {3}, {4}, {5}}));
  Prefetcher batches(*buffer, 1, /*depth=*/2);
  Must(batches.Next());
  ASSERT_TRUE(Eventually([&] { return buffer->stats().batches == 3; }));
  const TempFolder folder;
  Must(buffer->Save(folder / "queue"));
  batches.Stop();
  EXPECT_THAT(SampleTags(*buffer, 4), ElementsAre(2, 3, 4, 5));
  EXPECT_THAT(SampleTags(*Must(ReplayBuffer::Load(folder / "queue")), 4), ElementsAre(2, 3, 4, 5));
}

TEST(Prefetcher, TimesOutAndStopsWhileTheBufferIsEmpty) {
  const auto buffer = MakeBuffer({.capacity = 8});
  Prefetcher batches(*buffer, 1, 2);
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(batches.Next(nullptr, std::chrono::milliseconds(20)).status()));
  batches.Stop();
  EXPECT_TRUE(absl::IsOutOfRange(batches.Next().status()));
}

}  // namespace
}  // namespace rollpack
