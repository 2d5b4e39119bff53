#include <memory>
#include <utility>

#include <cuda_runtime_api.h>

#include "learner/compute/launcher.h"
#include "learner/compute/streams.h"
#include "rollpack/replay/cuda_status.h"

namespace rollpack {
namespace {

class GpuComputeStream final : public ComputeStream {
 public:
  explicit GpuComputeStream(Parts parts) : ComputeStream(std::move(parts)) {}

  absl::Status Run(const Work& work) override {
    const std::shared_ptr<void> current = device()->MakeCurrent();
    return work();
  }

  absl::StatusOr<Graph> Capture(Work work) override {
    const std::shared_ptr<void> current = device()->MakeCurrent();
    // The first run allocates, and loads the kernels. Neither belongs in a capture.
    RETURN_IF_ERROR(work());
    RETURN_IF_ERROR(Finish());
    ASSIGN_OR_RETURN(const std::shared_ptr<CUgraphExec_st> graph, Record(work));
    // Keeps `work` alive, because the graph uses the addresses of the blocks that `work` holds.
    return [this, replay = Work([this, graph, kept = std::move(work)] {
                    return CheckCuda(cudaGraphLaunch(graph.get(), AsCuda(stream())),
                                     "cudaGraphLaunch");
                  })] { return Run(replay); };
  }

 private:
  absl::StatusOr<std::shared_ptr<CUgraphExec_st>> Record(const Work& work) {
    RETURN_IF_ERROR(
        CheckCuda(cudaStreamBeginCapture(AsCuda(stream()), cudaStreamCaptureModeThreadLocal),
                  "cudaStreamBeginCapture"));
    absl::Status status = work();
    // Even a failed capture must be ended.
    cudaGraph_t recorded = nullptr;
    status.Update(
        CheckCuda(cudaStreamEndCapture(AsCuda(stream()), &recorded), "cudaStreamEndCapture"));
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(recorded,
                                                                         cudaGraphDestroy);
    RETURN_IF_ERROR(status);
    cudaGraphExec_t graph = nullptr;
    RETURN_IF_ERROR(
        CheckCuda(cudaGraphInstantiateWithFlags(&graph, recorded, 0), "cudaGraphInstantiate"));
    return std::shared_ptr<CUgraphExec_st>(graph, [gpu = device()](cudaGraphExec_t made) {
      const std::shared_ptr<void> current = gpu->MakeCurrent();
      cudaGraphExecDestroy(made);
    });
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<ComputeStream>> OpenGpuComputeStream(ComputeStream::Parts parts) {
  return std::make_unique<GpuComputeStream>(std::move(parts));
}

absl::Status Launcher::StatusOf(int cuda_error) {
  return CheckCuda(static_cast<cudaError_t>(cuda_error), "a kernel of the learner");
}

}  // namespace rollpack
