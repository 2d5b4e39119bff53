#include "learner/devices.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "schema/status.h"

namespace rollpack {
namespace {

class Forwarding : public Device {
 public:
  explicit Forwarding(std::shared_ptr<Device> inner) : inner_(std::move(inner)) {}

  std::string name() const override { return inner_->name(); }
  bool is_host() const override { return inner_->is_host(); }
  absl::StatusOr<Memory> AllocateHost(int64_t bytes) override {
    return inner_->AllocateHost(bytes);
  }
  absl::StatusOr<Memory> Allocate(int64_t bytes) override { return inner_->Allocate(bytes); }
  absl::StatusOr<int64_t> FreeBytes() override { return inner_->FreeBytes(); }
  absl::StatusOr<std::byte*> Map(std::byte* host) override { return inner_->Map(host); }
  absl::StatusOr<OwnedStream> CreateStream(Priority priority) override {
    return inner_->CreateStream(priority);
  }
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
  absl::Status Synchronize(Stream stream) override { return inner_->Synchronize(stream); }

 private:
  std::shared_ptr<Device> inner_;
};

class TracedDevice final : public Forwarding {
 public:
  TracedDevice(std::shared_ptr<Device> inner, Timeline& timeline)
      : Forwarding(std::move(inner)), timeline_(timeline) {}

  absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) override {
    return timeline_.OnDevice(Activity::kCopy, *this, stream,
                              [&] { return Forwarding::Copy(to, from, bytes, stream); });
  }
  absl::Status Unpack(const UnpackJob& job, Stream stream) override {
    return timeline_.OnDevice(Activity::kCopy, *this, stream,
                              [&] { return Forwarding::Unpack(job, stream); });
  }

 private:
  Timeline& timeline_;
};

class CappedDevice final : public Forwarding, public std::enable_shared_from_this<CappedDevice> {
 public:
  CappedDevice(std::shared_ptr<Device> inner, int64_t cap, OtherAllocator other)
      : Forwarding(std::move(inner)), other_(std::move(other)), left_(cap) {
    other_.limit(left_);
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (bytes > left_ - other_.taken()) {
      return absl::ResourceExhaustedError(
          absl::StrCat(bytes, " more bytes would pass learner.max_gpu_gb"));
    }
    ASSIGN_OR_RETURN(const Memory memory, Forwarding::Allocate(bytes));
    other_.limit(left_ -= bytes);
    return Memory(memory.get(), [memory, bytes, self = shared_from_this()](std::byte* /*start*/) {
      const std::lock_guard later(self->mutex_);
      self->other_.limit(self->left_ += bytes);
    });
  }

  absl::StatusOr<int64_t> FreeBytes() override {
    ASSIGN_OR_RETURN(const int64_t free, Forwarding::FreeBytes());
    const std::lock_guard lock(mutex_);
    return std::min(free, left_ - other_.taken());
  }

 private:
  OtherAllocator other_;
  std::mutex mutex_;  // Guards `left_`.
  int64_t left_;      // Of the cap, after its own allocations.
};

}  // namespace

std::shared_ptr<Device> Traced(std::shared_ptr<Device> device, Timeline& timeline) {
  return std::make_shared<TracedDevice>(std::move(device), timeline);
}

std::shared_ptr<Device> Capped(std::shared_ptr<Device> device, int64_t bytes,
                               OtherAllocator other) {
  return std::make_shared<CappedDevice>(std::move(device), bytes, std::move(other));
}

}  // namespace rollpack
