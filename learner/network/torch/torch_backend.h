// The backend that computes with LibTorch. DefaultBackend loads it on demand.
#ifndef ROLLPACK_LEARNER_NETWORK_TORCH_TORCH_BACKEND_H_
#define ROLLPACK_LEARNER_NETWORK_TORCH_TORCH_BACKEND_H_

#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/learner/backend.h"

namespace rollpack {

class TorchBackend : public Backend {
 public:
  absl::StatusOr<std::shared_ptr<Device>> ApplyLimits(std::shared_ptr<Device> device,
                                                      const Config& config) override;
  absl::StatusOr<std::unique_ptr<ComputeStream>> CreateStream(std::shared_ptr<Device> device,
                                                              Device::Priority priority) override;
  absl::StatusOr<std::unique_ptr<Module>> CreateModule(const ModuleOptions& options) override;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_TORCH_TORCH_BACKEND_H_
