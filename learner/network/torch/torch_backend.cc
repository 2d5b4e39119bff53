#include "learner/network/torch/torch_backend.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <absl/strings/match.h>

#include "learner/compute/streams.h"
#include "learner/metrics/device_wrappers.h"
#include "learner/network/torch/streams.h"
#include "learner/network/torch/tensors.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class CpuComputeStream final : public HostComputeStream {
 public:
  explicit CpuComputeStream(Parts parts) : HostComputeStream(std::move(parts)) {}

  absl::Status Run(const Work& work) override {
    // LibTorch keeps a thread count for each calling thread.
    at::internal::lazy_init_num_threads();
    return CatchTorchErrors([&] { ThrowIfError(work()); });
  }
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> TorchBackend::ApplyLimits(std::shared_ptr<Device> device,
                                                                  const Config& config) {
  // Checks that LibTorch can use the device.
  RETURN_IF_ERROR(CreateStream(device, Device::Priority::kNormal).status());
  at::set_num_threads(static_cast<int>(std::max<int64_t>(config.learner.threads, 1)));
  // TF32 keeps only 10 bits of each factor's mantissa. cuDNN would use it by default.
  at::globalContext().setAllowTF32CuDNN(config.model.AllowsTf32());
  at::globalContext().setAllowTF32CuBLAS(config.model.AllowsTf32());
  at::globalContext().setDeterministicCuDNN(config.run.deterministic);
  if (device->is_host() || config.learner.max_gpu_gb == 0) return device;
  // Errors are ignored, because the limit also changes in destructors. Other calls report a GPU
  // that has failed.
  const auto limit = [device](int64_t bytes) {
    CatchTorchErrors([&] { LimitTorchBytes(*device, bytes); }).IgnoreError();
  };
  return WithMemoryLimit(device, static_cast<int64_t>(config.learner.max_gpu_gb * 1e9),
                         {[device] { return TorchBytes(*device); }, limit});
}

absl::StatusOr<std::unique_ptr<ComputeStream>> TorchBackend::CreateStream(
    std::shared_ptr<Device> device, Device::Priority priority) {
  ASSIGN_OR_RETURN(ComputeStream::Parts parts,
                   ComputeStream::Parts::Create(std::move(device), priority));
  if (!parts.device->is_host()) return OpenCudaComputeStream(std::move(parts));
  return std::make_unique<CpuComputeStream>(std::move(parts));
}

absl::Status CatchTorchErrors(absl::FunctionRef<void()> work) {
  try {
    work();
    return absl::OkStatus();
  } catch (const StatusException& error) {
    return error.status;
  } catch (const c10::Error& error) {
    const std::string message = error.what_without_backtrace();
    // The CPU allocator has no exception type of its own, so its message is matched.
    if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
        absl::StrContains(message, "can't allocate memory")) {
      // LibTorch's message says how much is "allowed" only under a cap, and only learner.max_gpu_gb
      // sets a cap.
      return absl::ResourceExhaustedError(
          absl::StrContains(message, " allowed")
              ? "LibTorch is out of the memory that learner.max_gpu_gb allows; raise that cap if "
                "the GPU has more"
              : "LibTorch is out of memory");
    }
    return absl::InternalError("LibTorch: " + message);
  }
}

}  // namespace rollpack
