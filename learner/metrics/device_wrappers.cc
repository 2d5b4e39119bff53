#include "learner/metrics/device_wrappers.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class ForwardingDevice : public Device {
 public:
  explicit ForwardingDevice(std::shared_ptr<Device> inner) : inner_(std::move(inner)) {}

  std::string name() const override { return inner_->name(); }
  bool is_host() const override { return inner_->is_host(); }
  absl::StatusOr<Memory> AllocateHost(int64_t bytes) override {
    return inner_->AllocateHost(bytes);
  }
  absl::StatusOr<Memory> Pin(const Memory& pages, int64_t bytes, InChild in_child) override {
    return inner_->Pin(pages, bytes, in_child);
  }
  absl::StatusOr<Memory> Allocate(int64_t bytes) override { return inner_->Allocate(bytes); }
  absl::StatusOr<int64_t> FreeBytes() override { return inner_->FreeBytes(); }
  absl::StatusOr<std::byte*> Map(std::byte* host) override { return inner_->Map(host); }
  absl::StatusOr<OwnedStream> CreateStream(Priority priority) override {
    return inner_->CreateStream(priority);
  }
  bool IsPerThread(Stream stream) const override { return inner_->IsPerThread(stream); }
  std::shared_ptr<void> MakeCurrent() override { return inner_->MakeCurrent(); }
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override { return inner_->CreateEvent(); }
  absl::StatusOr<std::unique_ptr<Event>> CreateTimedEvent() override {
    return inner_->CreateTimedEvent();
  }
  absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) override {
    return inner_->Copy(to, from, bytes, stream);
  }
  absl::Status Unpack(const UnpackJob& job, Stream stream) override {
    return inner_->Unpack(job, stream);
  }
  absl::Status Pack(const PackJob& job, Stream stream) override {
    return inner_->Pack(job, stream);
  }
  absl::Status CopyRanges(const CopyRangesJob& job, Stream stream) override {
    return inner_->CopyRanges(job, stream);
  }
  absl::Status Synchronize(Stream stream) override { return inner_->Synchronize(stream); }

 private:
  std::shared_ptr<Device> inner_;
};

class TracedDevice final : public ForwardingDevice {
 public:
  TracedDevice(std::shared_ptr<Device> inner, Timeline& timeline)
      : ForwardingDevice(std::move(inner)), timeline_(timeline) {}

  absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) override {
    return timeline_.OnDevice(Activity::kCopy, *this, stream,
                              [&] { return ForwardingDevice::Copy(to, from, bytes, stream); });
  }
  absl::Status Unpack(const UnpackJob& job, Stream stream) override {
    return timeline_.OnDevice(Activity::kCopy, *this, stream,
                              [&] { return ForwardingDevice::Unpack(job, stream); });
  }
  absl::Status CopyRanges(const CopyRangesJob& job, Stream stream) override {
    return timeline_.OnDevice(Activity::kCopy, *this, stream,
                              [&] { return ForwardingDevice::CopyRanges(job, stream); });
  }

 private:
  Timeline& timeline_;
};

class MemoryLimitedDevice final : public ForwardingDevice,
                                  public std::enable_shared_from_this<MemoryLimitedDevice> {
 public:
  MemoryLimitedDevice(std::shared_ptr<Device> inner, int64_t cap, OtherAllocator other)
      : ForwardingDevice(std::move(inner)), other_(std::move(other)), bytes_left_(cap) {
    other_.limit(bytes_left_);
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (bytes > bytes_left_ - other_.taken()) {
      return absl::ResourceExhaustedError(
          absl::StrCat(bytes, " more bytes would pass learner.max_gpu_gb"));
    }
    ASSIGN_OR_RETURN(const Memory memory, ForwardingDevice::Allocate(bytes));
    other_.limit(bytes_left_ -= bytes);
    return Memory(memory.get(), [memory, bytes, self = shared_from_this()](std::byte* /*start*/) {
      const std::lock_guard later(self->mutex_);
      self->other_.limit(self->bytes_left_ += bytes);
    });
  }

  absl::StatusOr<int64_t> FreeBytes() override {
    ASSIGN_OR_RETURN(const int64_t free, ForwardingDevice::FreeBytes());
    const std::lock_guard lock(mutex_);
    return std::min(free, bytes_left_ - other_.taken());
  }

 private:
  OtherAllocator other_;
  std::mutex mutex_;    // Guards `bytes_left_`.
  int64_t bytes_left_;  // The cap minus this device's own allocations.
};

}  // namespace

std::shared_ptr<Device> WithTracing(std::shared_ptr<Device> device, Timeline& timeline) {
  return std::make_shared<TracedDevice>(std::move(device), timeline);
}

std::shared_ptr<Device> WithMemoryLimit(std::shared_ptr<Device> device, int64_t bytes,
                                        OtherAllocator other) {
  return std::make_shared<MemoryLimitedDevice>(std::move(device), bytes, std::move(other));
}

}  // namespace rollpack
