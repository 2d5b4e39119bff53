#include "rollpack/device.h"

#include <unistd.h>

#include <chrono>
#include <cstring>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "replay/cuda/cuda_device.h"
#include "replay/device/pages.h"
#include "replay/kernels/copy_ranges.h"
#include "replay/kernels/pack.h"
#include "replay/kernels/unpack.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// On the CPU all work is done by the time its call returns, so there is nothing to order.
class CpuEvent final : public Event {
 public:
  explicit CpuEvent(bool timed) : timed_(timed) {}

  absl::Status Record(Stream /*stream*/) override {
    if (timed_) time_ = std::chrono::steady_clock::now();
    return absl::OkStatus();
  }
  absl::Status Precede(Stream /*stream*/) override { return absl::OkStatus(); }
  absl::Status Wait() override { return absl::OkStatus(); }
  absl::StatusOr<bool> WaitFor(std::chrono::duration<double> /*limit*/) override { return true; }
  bool Reached() override { return true; }
  absl::StatusOr<double> SecondsSince(const Event& earlier) const override {
    return std::chrono::duration<double>(time_ - dynamic_cast<const CpuEvent&>(earlier).time_)
        .count();
  }

 private:
  bool timed_;
  std::chrono::steady_clock::time_point time_;
};

class CpuDevice final : public Device {
 public:
  std::string name() const override { return "cpu"; }
  bool is_host() const override { return true; }

  absl::StatusOr<Memory> AllocateHost(int64_t bytes) override { return AllocatePages(bytes); }
  absl::StatusOr<Memory> Pin(const Memory& pages, int64_t /*bytes*/,
                             InChild /*in_child*/) override {
    return pages;
  }
  absl::StatusOr<Memory> Allocate(int64_t bytes) override { return AllocatePages(bytes); }
  absl::StatusOr<int64_t> FreeBytes() override { return sysconf(_SC_AVPHYS_PAGES) * getpagesize(); }
  absl::StatusOr<std::byte*> Map(std::byte* host) override { return host; }
  absl::StatusOr<OwnedStream> CreateStream(Priority /*priority*/) override { return OwnedStream(); }
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override {
    return std::make_unique<CpuEvent>(false);
  }
  absl::StatusOr<std::unique_ptr<Event>> CreateTimedEvent() override {
    return std::make_unique<CpuEvent>(true);
  }

  absl::Status Copy(void* to, const void* from, int64_t bytes, Stream /*stream*/) override {
    if (to != from) std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }

  absl::Status Unpack(const UnpackJob& job, Stream /*stream*/) override {
    UnpackScratch scratch;
    for (int64_t tile = 0; tile < job.tiles; ++tile) {
      UnpackTile(job, tile, scratch, [](int32_t count, auto work) {
        for (int32_t i = 0; i < count; ++i) work(i);
      });
    }
    return absl::OkStatus();
  }

  absl::Status Pack(const PackJob& job, Stream /*stream*/) override {
    PackShare(job, 0, 1);
    return absl::OkStatus();
  }

  absl::Status CopyRanges(const CopyRangesJob& job, Stream /*stream*/) override {
    for (int64_t i = 0; i < job.count; ++i) CopyRangeShare(job, i, 0, 1);
    return absl::OkStatus();
  }

  absl::Status Synchronize(Stream /*stream*/) override { return absl::OkStatus(); }
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> Device::Open(const std::string& name) {
  if (name == "cpu") return std::make_shared<CpuDevice>();
  if (name == "auto") {
    absl::StatusOr<std::shared_ptr<Device>> gpu = OpenCudaDevice(0);
    if (gpu.ok()) return gpu;
    return std::make_shared<CpuDevice>();
  }
  int index = 0;
  if (name != "cuda" && !(absl::StartsWith(name, "cuda:") &&
                          absl::SimpleAtoi(name.substr(5), &index) && index >= 0)) {
    return Invalid("unknown device ", Quote(name), "; use auto, cpu, cuda or cuda:N");
  }
  absl::StatusOr<std::shared_ptr<Device>> gpu = OpenCudaDevice(index);
  RETURN_IF_ERROR(About("cannot use " + Quote(name), gpu.status()));
  return gpu;
}

int Device::index() const {
  const std::string own = name();
  const size_t colon = own.find(':');
  return colon == std::string::npos ? -1 : std::stoi(own.substr(colon + 1));
}

}  // namespace rollpack
