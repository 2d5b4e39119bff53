#include "python/bindings/learner/learner.h"

#include <algorithm>
#include <cstdio>
#include <vector>

#include <nanobind/stl/vector.h>

#include "python/bindings/learner/host.h"
#include "python/bindings/service/peers.h"
#include "rollpack/learner/program.h"
#include "rollpack/schema/files.h"

namespace rollpack::python {
namespace {

// A backend whose streams and limits suit the PyTorch of this process.
class HostedBackend : public DefaultBackend {
 public:
  explicit HostedBackend(nb::handle host) : host_(host) {}

  absl::StatusOr<std::shared_ptr<Device>> ApplyLimits(std::shared_ptr<Device> device,
                                                      const Config& config) override {
    RETURN_IF_ERROR(InHost([&] {
      host_.attr("prepare")(device->name(), std::max<int64_t>(config.learner.threads, 1),
                            config.model.AllowsTf32(), config.run.deterministic,
                            config.learner.max_gpu_gb);
      return absl::OkStatus();
    }));
    Config fused = config;  // The layers that are left for the base class need no LibTorch.
    fused.model = {};
    return DefaultBackend::ApplyLimits(std::move(device), fused);
  }

  absl::StatusOr<std::unique_ptr<ComputeStream>> CreateStream(std::shared_ptr<Device> device,
                                                              Device::Priority priority) override {
    if (device->is_host()) return DefaultBackend::CreateStream(std::move(device), priority);
    ASSIGN_OR_RETURN(ComputeStream::Parts parts,
                     ComputeStream::Parts::Create(std::move(device), priority));
    return CreateTorchStream(host_, std::move(parts));
  }

 protected:
  nb::handle host() const { return host_; }

 private:
  const nb::handle host_;
};

// Takes the place of the LibTorch module.
class LayersInPython final : public HostedBackend {
 public:
  explicit LayersInPython(nb::handle python) : HostedBackend(python) {}

  absl::StatusOr<std::unique_ptr<Module>> CreateModule(const ModuleOptions& options) override {
    return CreatePythonModule(host(), options);
  }
};

// Python runs the user's network, and the fused MLP all the other layers.
class UserNetworkBackend final : public HostedBackend {
 public:
  explicit UserNetworkBackend(nb::handle python) : HostedBackend(python) {}

  absl::StatusOr<std::unique_ptr<Module>> CreateModule(const ModuleOptions& options) override {
    if (options.model.layers.back().type == Layer::Type::kUser)
      return CreatePythonModule(host(), options);
    return DefaultBackend::CreateModule(options);
  }

  absl::StatusOr<UserEncoder> DescribeEncoder(const Config& config, const EnvSpec& env) override {
    return InHost([&]() -> absl::StatusOr<UserEncoder> {
      const nb::object found = host().attr("describe")(ToPython(env), config.run.seed);
      const std::span<const float> values = ValuesOf<float>(found[2]);
      UserEncoder encoder = {nb::cast<int64_t>(found[0]), {}, {values.begin(), values.end()}};
      for (const nb::handle array : found[1]) {
        encoder.arrays.push_back({nb::cast<std::string>(array[0]),
                                  nb::cast<std::vector<int64_t>>(array[1]),
                                  nb::cast<bool>(array[2])});
      }
      return encoder;
    });
  }
};

}  // namespace

void BindLearner(nb::module_& module) {
  const auto run = [](const std::vector<nb::bytes>& given, int out, nb::handle host,
                      bool has_own_network, nb::handle group, nb::handle libtorch) {
    std::vector<std::string> arguments(given.size());
    std::ranges::transform(given, arguments.begin(), &nb::bytes::c_str);
    const File file(fdopen(out, "w"));
    const auto library =
        libtorch.is_none() ? std::filesystem::path() : PathFrom(nb::cast<nb::bytes>(libtorch));
    const auto load_torch = [&]() -> absl::StatusOr<std::unique_ptr<Backend>> {
      if (library.empty()) return std::make_unique<LayersInPython>(host);
      return DefaultBackend::LoadTorchLibrary(library);
    };
    const std::unique_ptr<Backend> backend = has_own_network
                                                 ? std::make_unique<UserNetworkBackend>(host)
                                                 : std::make_unique<DefaultBackend>(load_torch);
    const std::unique_ptr<RankGroup> ranks = group.is_none() ? nullptr : CreateRankGroup(group);
    return WithoutGil([&] {
      return RunLearnerProgram(arguments, *backend, file.get(),
                               ranks ? *ranks : RankGroup::Alone());
    });
  };
  module.def("run_learner", run, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none());
}

}  // namespace rollpack::python
