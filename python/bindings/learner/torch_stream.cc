// The GPU stream of a learner that Python hosts. rollpack/_network/graphs.py is its other half.

#include <nanobind/stl/function.h>

#include "python/bindings/learner/host.h"

namespace rollpack::python {
namespace {

class TorchStream final : public ComputeStream {
 public:
  TorchStream(nb::handle host, Parts parts) : ComputeStream(std::move(parts)), host_(host) {}

  absl::Status Run(const Work& work) override {
    const std::shared_ptr<void> current = device()->MakeCurrent();
    return work();
  }

  absl::StatusOr<Graph> Capture(Work work) override {
    // The first run allocates, and reports the errors that have nothing to do with a capture.
    RETURN_IF_ERROR(Run(work));
    RETURN_IF_ERROR(Finish());
    const std::function<std::string()> attempt = [&] { return MessageOf(Run(work)); };
    SharedObject graph;
    RETURN_IF_ERROR(InHost([&] {
      nb::object made =
          host_.attr("capture")(device()->name(), reinterpret_cast<uintptr_t>(stream()), attempt);
      if (!made.is_none()) graph = Share(std::move(made));
      return absl::OkStatus();
    }));
    if (graph == nullptr) return [this, work = std::move(work)] { return Run(work); };
    // Keeps `work` alive, because the graph uses the addresses of the blocks that `work` holds.
    return [this, replay = Work([graph, kept = std::move(work)] {
                    return InHost([&] {
                      (*graph)();
                      return absl::OkStatus();
                    });
                  })] { return Run(replay); };
  }

 private:
  const nb::handle host_;
};

}  // namespace

std::unique_ptr<ComputeStream> CreateTorchStream(nb::handle host, ComputeStream::Parts parts) {
  return std::make_unique<TorchStream>(host, std::move(parts));
}

}  // namespace rollpack::python
