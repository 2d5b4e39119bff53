#include <dlfcn.h>

#include <filesystem>

#include "learner/compute/streams.h"
#include "learner/metrics/device_wrappers.h"
#include "learner/network/chain/chain.h"
#include "learner/network/fused/fused_mlp.h"
#include "rollpack/learner/backend.h"
#include "rollpack/replay/worker_pool.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<Backend>> DefaultBackend::LoadTorchLibrary(
    const std::filesystem::path& path) {
  // LibTorch cannot be unloaded, so the library is never closed.
  void* const library = dlopen(path.c_str(), RTLD_NOW);
  void* const create = library != nullptr ? dlsym(library, "RollpackCreateTorchBackend") : nullptr;
  if (create == nullptr)
    return absl::UnavailableError(
        absl::StrCat("this model needs LibTorch, which cannot be loaded: ", dlerror(),
                     "; set ROLLPACK_LIBTORCH to nothing, and Python runs the layers"));
  return std::unique_ptr<Backend>(reinterpret_cast<Backend* (*)()>(create)());
}

absl::StatusOr<std::shared_ptr<Device>> DefaultBackend::ApplyLimits(std::shared_ptr<Device> device,
                                                                    const Config& config) {
  threads_ = config.learner.threads > 0 ? config.learner.threads : WorkerPool::Cores();
  prefers_fused_ = config.model.fused;
  // A user's network may come with any PyTorch, beside which our LibTorch must not be loaded.
  if (torch_ == nullptr && !config.model.is_users() && !FusedMlp::Runs(config.model, *device)) {
    if (!load_torch_) return Invalid("this program runs only the models of the fused MLP");
    ASSIGN_OR_RETURN(torch_, load_torch_());
  }
  if (torch_ != nullptr) return torch_->ApplyLimits(std::move(device), config);
  if (device->is_host() || config.learner.max_gpu_gb == 0) return device;
  return WithMemoryLimit(device, static_cast<int64_t>(config.learner.max_gpu_gb * 1e9));
}

absl::StatusOr<std::unique_ptr<ComputeStream>> DefaultBackend::CreateStream(
    std::shared_ptr<Device> device, Device::Priority priority) {
  if (torch_ != nullptr) return torch_->CreateStream(std::move(device), priority);
  ASSIGN_OR_RETURN(ComputeStream::Parts parts,
                   ComputeStream::Parts::Create(std::move(device), priority));
  if (!parts.device->is_host()) return OpenGpuComputeStream(std::move(parts));
  return std::make_unique<HostComputeStream>(std::move(parts));
}

absl::StatusOr<std::unique_ptr<Module>> DefaultBackend::CreateModule(const ModuleOptions& options) {
  if (NeedsChain(options)) return CreateChain(options, *this);
  if (torch_ == nullptr ? FusedMlp::CanRun(options) : prefers_fused_ && FusedMlp::Runs(options)) {
    if (options.weights.device()->index() >= 0) return FusedMlp::CreateForGpu(options);
    return FusedMlp::CreateForCpu(options, SupportedTileOperations().front(), threads_);
  }
  if (torch_ != nullptr) return torch_->CreateModule(options);
  return Invalid("the layers of ", Quote(options.model.name),
                 " are not those that [model] describes");
}

}  // namespace rollpack
