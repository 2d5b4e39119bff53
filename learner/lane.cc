#include "learner/lane.h"

#include <ATen/Parallel.h>
#include <absl/strings/match.h>
#include <c10/util/Exception.h>

#include "learner/cuda_lane.h"
#include "schema/status.h"

namespace rollpack {
namespace {

class CpuLane final : public Lane {
 public:
  explicit CpuLane(Parts parts) : Lane(std::move(parts)) {}

  absl::Status Run(const Work& work) override {
    at::internal::lazy_init_num_threads();  // The thread count is kept for each calling thread.
    return CatchTorchErrors(work);
  }

  absl::StatusOr<Graph> Capture(Work work) override {
    RETURN_IF_ERROR(Run(work));
    return [this, work = std::move(work)] { return Run(work); };
  }
};

}  // namespace

absl::StatusOr<Lane::Parts> Lane::Parts::Create(std::shared_ptr<Device> device,
                                                Device::Priority priority) {
  ASSIGN_OR_RETURN(OwnedStream stream, device->CreateStream(priority));
  ASSIGN_OR_RETURN(std::unique_ptr<Event> event, device->CreateEvent());
  return Parts{std::move(device), std::move(stream), std::move(event)};
}

absl::StatusOr<std::unique_ptr<Lane>> OpenLane(std::shared_ptr<Device> device,
                                               Device::Priority priority) {
  ASSIGN_OR_RETURN(Lane::Parts parts, Lane::Parts::Create(std::move(device), priority));
  if (!parts.device->is_host()) return OpenCudaLane(std::move(parts));
  return std::make_unique<CpuLane>(std::move(parts));
}

absl::Status CatchTorchErrors(const Lane::Work& work) {
  try {
    work();
    return absl::OkStatus();
  } catch (const c10::Error& error) {
    const std::string said = error.what_without_backtrace();
    // The CPU's allocator has no type of error of its own.
    if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
        absl::StrContains(said, "can't allocate memory")) {
      return absl::ResourceExhaustedError("LibTorch is out of memory");
    }
    return absl::InternalError("LibTorch: " + said);
  }
}

void SetTorchThreads(int threads) { at::set_num_threads(threads); }

}  // namespace rollpack
