#include "learner/setup.h"

#include <utility>

#include "learner/devices.h"
#include "learner/seeds.h"

namespace rollpack {

absl::StatusOr<std::shared_ptr<Device>> OpenTorchDevice(const std::string& name,
                                                        const Config& config,
                                                        absl::Status* why_not) {
  if (name == "auto") {
    absl::StatusOr<std::shared_ptr<Device>> gpu = OpenTorchDevice("cuda", config);
    if (why_not != nullptr) *why_not = gpu.status();
    return gpu.ok() ? gpu : OpenTorchDevice("cpu", config);
  }
  ASSIGN_OR_RETURN(std::shared_ptr<Device> device, Device::Open(name));
  RETURN_IF_ERROR(OpenLane(device, Device::Priority::kNormal).status());
  if (device->is_host() || config.learner.max_gpu_gb == 0) return device;
  return Capped(device, static_cast<int64_t>(config.learner.max_gpu_gb * 1e9),
                {[device] { return TorchBytes(*device); },
                 [device](int64_t bytes) {
                   // Memory is freed in destructors too, and a GPU that has failed says so
                   // elsewhere.
                   CatchTorchErrors([&] { LimitTorchBytes(*device, bytes); }).IgnoreError();
                 }});
}

ServerOptions ServerOptionsFor(const Config& config, int64_t batches) {
  return {.address = {},
          .env = config.env.toml,
          .envs = config.actors.envs,
          .seed = SeedFor(config.run.seed, batches),
          .flat = true,
          .peer_timeout = Milliseconds(config.actors.timeout_seconds)};
}

}  // namespace rollpack
