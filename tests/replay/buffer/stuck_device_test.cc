// Behind a kernel that does not end, every wait for the device still answers a timeout and Close.

#include <future>

#include "rollpack/prefetcher.h"
#include "tests/replay/steps.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

class StuckDevice : public testing::Test {
 protected:
  ~StuckDevice() override { device_->Resume(); }

  // Its one row is in `batches` transfers that cannot finish.
  void FillAndStall(int batches) {
    buffer_ = MakeBuffer({.capacity = 1, .device = device_, .route = Route::kMapped});
    Must(Add(*buffer_, {{1}}));
    device_->Stall();
    for (int i = 0; i < batches; ++i) Must(buffer_->Sample(1));
  }

  absl::Status Download(Timeout timeout) {
    const DeviceArray one = {&value_, 1, DType::kInt32};
    const std::array columns = {one, one, one};
    return buffer_->AddFrom({device_}, {1, columns}, timeout).status();
  }

  // `call` takes a timeout.
  void ExpectTimeoutAndThenClose(const std::function<absl::Status(Timeout)>& call) {
    EXPECT_TRUE(Fails(call(kNoWait), "still busy", StatusCode::kDeadlineExceeded));
    auto waiting = std::async(std::launch::async, call, Timeout());
    EXPECT_EQ(waiting.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
    EXPECT_GE(buffer_->stats().size, 0) << "the wait should leave the lock free";
    buffer_->CloseAndFlush(kNoWait).IgnoreError();
    EXPECT_TRUE(Fails(waiting.get(), "closed", StatusCode::kOutOfRange));
  }

  const int32_t value_ = 2;
  const std::shared_ptr<LateDevice> device_ = std::make_shared<LateDevice>();
  std::unique_ptr<ReplayBuffer> buffer_;
};

TEST_F(StuckDevice, ASampleThatWaitsForASlotEnds) {
  FillAndStall(3);
  ExpectTimeoutAndThenClose(
      [&](Timeout timeout) { return buffer_->Sample(1, nullptr, timeout).status(); });
}

TEST_F(StuckDevice, AnAddThatWaitsForATransferEnds) {
  FillAndStall(1);
  ExpectTimeoutAndThenClose([&](Timeout timeout) { return Add(*buffer_, {{2}}, {0}, timeout); });
  EXPECT_EQ(buffer_->stats().added, 1);
}

TEST_F(StuckDevice, AnAddThatWaitsForEarlierDownloadsEnds) {
  FillAndStall(0);
  Must(Download({}));
  const std::array<int64_t, 1> id = {0};
  EXPECT_TRUE(absl::IsDeadlineExceeded(buffer_->Get(id, nullptr, kNoWait).status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(buffer_->Save("never-written", kNoWait)));
  ExpectTimeoutAndThenClose([&](Timeout timeout) { return Add(*buffer_, {{3}}, {0}, timeout); });
}

TEST_F(StuckDevice, ADownloadBehindTooManyOthersEnds) {
  FillAndStall(0);
  for (int i = 0; i < 512; ++i) Must(Download({}));
  ExpectTimeoutAndThenClose([&](Timeout timeout) { return Download(timeout); });
  EXPECT_EQ(buffer_->stats().arriving, 512);
}

TEST_F(StuckDevice, APrefetcherStopsAndNoSlotIsLost) {
  FillAndStall(3);
  const int64_t allocations = device_->allocations();
  Prefetcher batches(*buffer_, 1, 1);
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(batches.Next(nullptr, std::chrono::milliseconds(30)).status()));
  batches.Stop();
  device_->Resume();
  const std::array held = {Must(buffer_->Sample(1)), Must(buffer_->Sample(1)),
                           Must(buffer_->Sample(1))};
  EXPECT_EQ(device_->allocations(), allocations);
}

TEST_F(StuckDevice, SamplesDoNotOvertakeAnAddThatWaitsForATransfer) {
  FillAndStall(1);
  EXPECT_TRUE(absl::IsDeadlineExceeded(Add(*buffer_, {{2}})));
  auto added = std::async(std::launch::async, [&] { return Add(*buffer_, {{2}}, {0}, {}); });
  auto sampled = std::async(std::launch::async, [&] { return buffer_->Sample(1); });
  EXPECT_EQ(sampled.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  device_->Resume();
  Must(added.get());
  EXPECT_THAT(ToVector(Must(sampled.get()).ids()), ElementsAre(1));
}

}  // namespace
}  // namespace rollpack
