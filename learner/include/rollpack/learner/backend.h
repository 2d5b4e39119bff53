// Where the learner gets its devices, its streams and its networks.
#ifndef ROLLPACK_LEARNER_BACKEND_H_
#define ROLLPACK_LEARNER_BACKEND_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "rollpack/learner/compute_stream.h"
#include "rollpack/learner/config.h"
#include "rollpack/learner/module.h"

namespace rollpack {

// The program that runs the learner supplies a backend, which must outlive the run. To run networks
// in another way, derive from DefaultBackend and override CreateModule.
class Backend {
 public:
  virtual ~Backend() = default;

  // Opens "cpu", "cuda" or "cuda:N", within the configuration's limits on threads and GPU memory.
  absl::StatusOr<std::shared_ptr<Device>> OpenDevice(const std::string& name,
                                                     const Config& config) {
    absl::StatusOr<std::shared_ptr<Device>> device = Device::Open(name);
    return device.ok() ? ApplyLimits(*std::move(device), config) : device;
  }
  // Returns `device`, or a wrapper of it. A backend in a shared library must not open a device of
  // its own, whose copies would be counted apart from the program's.
  virtual absl::StatusOr<std::shared_ptr<Device>> ApplyLimits(std::shared_ptr<Device> device,
                                                              const Config& config) = 0;

  virtual absl::StatusOr<std::unique_ptr<ComputeStream>> CreateStream(
      std::shared_ptr<Device> device, Device::Priority priority) = 0;

  // Call inside ComputeStream::Run.
  virtual absl::StatusOr<std::unique_ptr<Module>> CreateModule(const ModuleOptions& options) = 0;

  // Describes the user's own network, for a model.type that names one. A backend that overrides
  // this method must also create the module of each model whose last layer is Layer::Type::kUser.
  virtual absl::StatusOr<UserEncoder> DescribeEncoder(const Config& config,
                                                      const EnvSpec& /*env*/) {
    return Invalid("the network is your own, and no file can make rollpack import code; name its ",
                   "factory on the command line, as in model.type=", Printable(config.model.type));
  }
};

// Runs `mlp` models with the fused MLP, and image models with LibTorch. It cuts a model with memory
// or with a user's network into a chain of modules, and calls CreateModule for each.
class DefaultBackend : public Backend {
 public:
  using TorchLoader = std::function<absl::StatusOr<std::unique_ptr<Backend>>()>;

  // `load_torch` is called when a device is opened for a model that the fused MLP cannot run.
  // Without it, such a model is refused.
  explicit DefaultBackend(TorchLoader load_torch = nullptr) : load_torch_(std::move(load_torch)) {}

  // Loads a LibTorch module, such as librollpack-torch-2.11.0+cu130.so.
  static absl::StatusOr<std::unique_ptr<Backend>> LoadTorchLibrary(
      const std::filesystem::path& path);

  absl::StatusOr<std::shared_ptr<Device>> ApplyLimits(std::shared_ptr<Device> device,
                                                      const Config& config) override;
  absl::StatusOr<std::unique_ptr<ComputeStream>> CreateStream(std::shared_ptr<Device> device,
                                                              Device::Priority priority) override;
  absl::StatusOr<std::unique_ptr<Module>> CreateModule(const ModuleOptions& options) override;

 private:
  TorchLoader load_torch_;
  std::unique_ptr<Backend> torch_;  // Null until a model needs it.
  int64_t threads_ = 1;
  bool prefers_fused_ = true;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_BACKEND_H_
