// A device whose streams run late and out of step, so that ordering bugs show without a GPU.
#ifndef ROLLPACK_TESTS_SUPPORT_LATE_DEVICE_H_
#define ROLLPACK_TESTS_SUPPORT_LATE_DEVICE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <string>

#include <gtest/gtest.h>

#include "rollpack/device.h"

namespace rollpack {

// Work runs only when the host waits for it, directly or through an event. With a seed, streams
// also run ahead at random. Its memory starts as garbage, and is apart from the host's.
class LateDevice final : public Device, public std::enable_shared_from_this<LateDevice> {
 public:
  // Makes one kind of wait do nothing, to show that a test depends on it. Events are numbered as
  // they are made, and a fault strikes the even or the odd ones.
  struct Fault {
    enum class Call : uint8_t { kNone, kWait, kPrecede };
    Call call;
    int parity;
  };

  explicit LateDevice(uint64_t seed = 0, Fault fault = {Fault::Call::kNone, 0})
      : runs_ahead_(seed != 0), random_(seed), fault_(fault) {}

  // A stand-in for a kernel.
  void Launch(Stream stream, std::function<void()> work);
  // Between the two, whoever waits for an event sleeps, as if the device were stuck.
  void Stall() { stalled_ = true; }
  void Resume();
  int64_t copies() const;
  int64_t kernels() const;
  int64_t pinnings() const { return pinnings_; }
  int64_t allocations() const;
  // It then refuses larger allocations.
  void set_free_bytes(int64_t bytes) { free_bytes_ = bytes; }

  std::string name() const override { return "cpu"; }  // Where LibTorch finds its memory.
  bool is_host() const override { return false; }
  absl::StatusOr<Memory> AllocateHost(int64_t bytes) override;
  absl::StatusOr<Memory> Pin(const Memory& pages, int64_t bytes, InChild in_child) override;
  absl::StatusOr<Memory> Allocate(int64_t bytes) override;
  absl::StatusOr<int64_t> FreeBytes() override { return free_bytes_; }
  absl::StatusOr<std::byte*> Map(std::byte* host) override { return host; }
  absl::StatusOr<OwnedStream> CreateStream(Priority priority) override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override;
  absl::StatusOr<std::unique_ptr<Event>> CreateTimedEvent() override;
  absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) override;
  absl::Status Unpack(const UnpackJob& job, Stream stream) override;
  absl::Status Pack(const PackJob& job, Stream stream) override;
  absl::Status CopyRanges(const CopyRangesJob& job, Stream stream) override;
  absl::Status Synchronize(Stream stream) override;

 private:
  class LateEvent;
  struct Queue {
    std::deque<std::function<void()>> work;
    int64_t done = 0;
    int64_t given() const { return done + std::ssize(work); }
  };

  static void RunUntil(Queue& queue, int64_t point);

  std::atomic<int64_t> pinnings_ = 0;
  std::atomic<bool> stalled_ = false;
  mutable std::recursive_mutex mutex_;  // Guards all below.
  std::deque<Queue> queues_ = std::deque<Queue>(1);
  bool runs_ahead_;
  std::mt19937_64 random_;
  Fault fault_;
  int events_ = 0;
  int64_t copies_ = 0;
  int64_t kernels_ = 0;
  int64_t allocations_ = 0;
  int64_t free_bytes_ = int64_t{1} << 40;
};

// Runs a test on "cpu", "late" and "cuda". The last is skipped where there is no GPU, unless
// ROLLPACK_REQUIRE_GPU is set.
class OnEachDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  const std::shared_ptr<Device>& device() const { return device_; }

 private:
  std::shared_ptr<Device> device_;
};

#define ROLLPACK_ON_EACH_DEVICE(suite)                                             \
  INSTANTIATE_TEST_SUITE_P(Devices, suite, testing::Values("cpu", "late", "cuda"), \
                           [](const auto& device) { return device.param; })

}  // namespace rollpack

#endif  // ROLLPACK_TESTS_SUPPORT_LATE_DEVICE_H_
