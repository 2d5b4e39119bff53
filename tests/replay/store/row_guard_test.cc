#include "replay/store/row_guard.h"

#include <array>
#include <chrono>
#include <functional>
#include <future>
#include <memory>

#include "tests/support/checks.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

constexpr int64_t kCapacity = 1024;

// Whether a write to the slot is still waiting after a while. It must end once `finish` has run.
bool WriteWaits(RowGuard& guard, int64_t slot, const std::function<void()>& finish) {
  auto write = std::async(std::launch::async, [&] { guard.AwaitHostReads(slot, 1); });
  const bool waits = write.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout;
  finish();
  write.get();
  return waits;
}

// Makes the guard mark single slots, as it does once an add has come during a read.
void OverlapOnce(RowGuard& guard) {
  const RowGuard::HostRead read = guard.StartHostRead({}, 0);
  guard.AwaitHostReads(0, 1);
}

TEST(RowGuard, AFirstHostReadProtectsItsRowsWithoutMarkingThem) {
  RowGuard guard(kCapacity);
  const RowGuard::HostRead read = guard.StartHostRead(std::array<int64_t, 1>{500}, 0);
  EXPECT_EQ(read.stages(), 1);
  EXPECT_TRUE(WriteWaits(guard, 500, [&] { read.FinishStage(0); }));
}

TEST(RowGuard, AWriteWaitsOnlyForItsOwnSlotAndOnlyUntilThatSlotsStageEnds) {
  RowGuard guard(kCapacity);
  OverlapOnce(guard);
  const RowGuard::HostRead read = guard.StartHostRead(std::array<int64_t, 3>{1021, 4, 500}, 1020);
  EXPECT_THAT((std::array{read.StageOf(1021), read.StageOf(4), read.StageOf(500)}),
              testing::ElementsAre(0, 1, 3));
  guard.AwaitHostReads(5, 495);  // These lie between two protected rows.
  EXPECT_TRUE(WriteWaits(guard, 1021, [&] { read.FinishStage(0); }));
  EXPECT_TRUE(WriteWaits(guard, 4, [&] { read.FinishStage(2); }));
  EXPECT_TRUE(WriteWaits(guard, 500, [&] { read.FinishStage(3); }));
}

TEST(RowGuard, ADeviceReadIsInTheWayOfItsOwnSlotsAlone) {
  const auto device = std::make_shared<LateDevice>();
  const std::shared_ptr<Event> first = Must(device->CreateEvent());
  const std::shared_ptr<Event> second = Must(device->CreateEvent());
  RowGuard guard(8);
  guard.StartDeviceRead(first, std::array<int64_t, 2>{1, 5});
  guard.StartDeviceRead(second, std::array<int64_t, 2>{0, 5});
  EXPECT_FALSE(guard.DeviceReadOf(2, 3));
  EXPECT_EQ(Must(guard.DeviceReadOf(1, 2)).done.lock(), first);
  EXPECT_EQ(Must(guard.DeviceReadOf(5, 1)).done.lock(), second);
  EXPECT_EQ(Must(guard.DeviceReadOf(6, 3)).done.lock(), second) << "the range wraps to slot 0";

  guard.NoteFramesFreed(1);
  EXPECT_EQ(Must(guard.DeviceReadOf(2, 1)).done.lock(), first);
  guard.FinishDeviceRead(Must(guard.DeviceReadOf(1, 1)));
  EXPECT_FALSE(guard.DeviceReadOf(1, 4));
  guard.StartDeviceRead(second, {});  // An event is recorded again only after it was reached.
  EXPECT_FALSE(guard.DeviceReadOf(0, 7));
}

}  // namespace
}  // namespace rollpack
