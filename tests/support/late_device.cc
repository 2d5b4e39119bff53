#include "tests/support/late_device.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include "replay/device/copy_counts.h"
#include "replay/kernels/copy_ranges.h"
#include "replay/kernels/pack.h"
#include "replay/kernels/unpack.h"

namespace rollpack {
namespace {

// On the heap, where AddressSanitizer sees a late use.
Memory Filled(int64_t bytes, std::byte value) {
  auto memory = std::make_shared<std::vector<std::byte>>(std::max<int64_t>(bytes, 1), value);
  return {memory, memory->data()};
}

}  // namespace

class LateDevice::LateEvent final : public Event {
 public:
  LateEvent(std::shared_ptr<LateDevice> device, Fault::Call ignored, bool timed)
      : device_(std::move(device)),
        ignored_(ignored),
        time_(timed ? std::make_shared<Time>() : nullptr) {}

  absl::Status Record(Stream stream) override {
    const std::lock_guard lock(device_->mutex_);
    if (time_)
      device_->Launch(stream, [time = time_] { *time = std::chrono::steady_clock::now(); });
    queue_ = stream == nullptr ? &device_->queues_.front() : static_cast<Queue*>(stream);
    point_ = queue_->given();
    return absl::OkStatus();
  }

  absl::Status Precede(Stream stream) override {
    const std::lock_guard lock(device_->mutex_);
    if (queue_ != nullptr && ignored_ != Fault::Call::kPrecede) {
      device_->Launch(stream, [queue = queue_, point = point_] { RunUntil(*queue, point); });
    }
    return absl::OkStatus();
  }

  absl::Status Wait() override {
    device_->stalled_.wait(true);
    const std::lock_guard lock(device_->mutex_);
    if (queue_ != nullptr && ignored_ != Fault::Call::kWait) RunUntil(*queue_, point_);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> WaitFor(std::chrono::duration<double> limit) override {
    if (!device_->stalled_) return Wait().ok();
    std::this_thread::sleep_for(limit);
    return Reached();
  }

  bool Reached() override {
    const std::lock_guard lock(device_->mutex_);
    return queue_ == nullptr || queue_->done >= point_;
  }

  absl::StatusOr<double> SecondsSince(const Event& earlier) const override {
    return std::chrono::duration<double>(*time_ - *dynamic_cast<const LateEvent&>(earlier).time_)
        .count();
  }

 private:
  using Time = std::chrono::steady_clock::time_point;

  std::shared_ptr<LateDevice> device_;
  Fault::Call ignored_;
  std::shared_ptr<Time> time_;
  Queue* queue_ = nullptr;
  int64_t point_ = 0;
};

void LateDevice::RunUntil(Queue& queue, int64_t point) {
  while (queue.done < point) {
    const std::function<void()> work = std::move(queue.work.front());
    queue.work.pop_front();
    ++queue.done;
    work();
  }
}

void LateDevice::Launch(Stream stream, std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  (stream == nullptr ? queues_.front() : *static_cast<Queue*>(stream))
      .work.push_back(std::move(work));
  if (runs_ahead_ && random_() % 3 == 0) {
    Queue& queue = queues_[random_() % queues_.size()];
    RunUntil(queue, queue.done + static_cast<int64_t>(random_() % (queue.work.size() + 1)));
  }
}

void LateDevice::Resume() {
  stalled_ = false;
  stalled_.notify_all();
}

int64_t LateDevice::copies() const {
  const std::lock_guard lock(mutex_);
  return copies_;
}

int64_t LateDevice::kernels() const {
  const std::lock_guard lock(mutex_);
  return kernels_;
}

int64_t LateDevice::allocations() const {
  const std::lock_guard lock(mutex_);
  return allocations_;
}

absl::StatusOr<Memory> LateDevice::AllocateHost(int64_t bytes) {
  ++pinnings_;
  return Filled(bytes, std::byte{0});
}

absl::StatusOr<Memory> LateDevice::Pin(const Memory& pages, int64_t /*bytes*/,
                                       InChild /*in_child*/) {
  ++pinnings_;
  return pages;
}

absl::StatusOr<Memory> LateDevice::Allocate(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > free_bytes_) return absl::ResourceExhaustedError("out of memory");
  ++allocations_;
  return Filled(bytes, std::byte{0xff});
}

absl::StatusOr<OwnedStream> LateDevice::CreateStream(Priority /*priority*/) {
  const std::lock_guard lock(mutex_);
  return OwnedStream(shared_from_this(), &queues_.emplace_back());
}

absl::StatusOr<std::unique_ptr<Event>> LateDevice::CreateEvent() {
  const std::lock_guard lock(mutex_);
  const bool faulty = events_++ % 2 == fault_.parity;
  return std::make_unique<LateEvent>(shared_from_this(), faulty ? fault_.call : Fault::Call::kNone,
                                     false);
}

absl::StatusOr<std::unique_ptr<Event>> LateDevice::CreateTimedEvent() {
  return std::make_unique<LateEvent>(shared_from_this(), Fault::Call::kNone, true);
}

absl::Status LateDevice::Copy(void* to, const void* from, int64_t bytes, Stream stream) {
  const std::lock_guard lock(mutex_);
  ++copies_;
  CountCopy(bytes);
  Launch(stream, [=] { std::memcpy(to, from, bytes); });
  return absl::OkStatus();
}

// The kernels run their threads last to first, unlike the CPU's, and over dirty scratch memory.
absl::Status LateDevice::Unpack(const UnpackJob& job, Stream stream) {
  const std::lock_guard lock(mutex_);
  ++kernels_;
  Launch(stream, [job] {
    const auto scratch = std::make_unique<UnpackScratch>();
    for (int64_t tile = job.tiles - 1; tile >= 0; --tile) {
      std::memset(scratch.get(), 0xee, sizeof(UnpackScratch));
      UnpackTile(job, tile, *scratch, [](int32_t count, auto work) {
        while (count > 0) work(--count);
      });
    }
  });
  return absl::OkStatus();
}

absl::Status LateDevice::Pack(const PackJob& job, Stream stream) {
  constexpr int64_t kThreads = 7;
  const std::lock_guard lock(mutex_);
  ++kernels_;
  Launch(stream, [job] {
    for (int64_t thread = kThreads - 1; thread >= 0; --thread) PackShare(job, thread, kThreads);
  });
  return absl::OkStatus();
}

absl::Status LateDevice::CopyRanges(const CopyRangesJob& job, Stream stream) {
  constexpr int64_t kThreads = 3;
  const std::lock_guard lock(mutex_);
  ++kernels_;
  Launch(stream, [job] {
    for (int64_t share = job.count * kThreads - 1; share >= 0; --share) {
      CopyRangeShare(job, share / kThreads, share % kThreads, kThreads);
    }
  });
  return absl::OkStatus();
}

absl::Status LateDevice::Synchronize(Stream stream) {
  const std::lock_guard lock(mutex_);
  Queue& queue = stream == nullptr ? queues_.front() : *static_cast<Queue*>(stream);
  RunUntil(queue, queue.given());
  return absl::OkStatus();
}

void OnEachDevice::SetUp() {
  if (GetParam() == "late") {
    device_ = std::make_shared<LateDevice>();
    return;
  }
  absl::StatusOr<std::shared_ptr<Device>> opened = Device::Open(GetParam());
  if (opened.ok()) {
    device_ = *std::move(opened);
  } else if (std::getenv("ROLLPACK_REQUIRE_GPU") != nullptr) {
    FAIL() << opened.status();
  } else {
    GTEST_SKIP() << opened.status().message();
  }
}

}  // namespace rollpack
