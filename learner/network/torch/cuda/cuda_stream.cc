#include <algorithm>

#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include "learner/network/torch/streams.h"
#include "learner/network/torch/tensors.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class CudaComputeStream final : public ComputeStream {
 public:
  CudaComputeStream(Parts parts, c10::DeviceIndex index)
      : ComputeStream(std::move(parts)),
        torch_stream_(
            c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(stream()), index)) {}

  absl::Status Run(const Work& work) override {
    return CatchTorchErrors([&] {
      const c10::cuda::CUDAStreamGuard current(torch_stream_);
      ThrowIfError(work());
    });
  }

  absl::StatusOr<Graph> Capture(Work work) override {
    // Warm-up runs create cuBLAS handles and workspaces, which is not allowed during a capture.
    for (int i = 0; i < 3; ++i) RETURN_IF_ERROR(Run(work));
    RETURN_IF_ERROR(Finish());
    std::shared_ptr<at::cuda::CUDAGraph> graph;
    RETURN_IF_ERROR(Run([&] {
      // The graph allocates from a private pool, and cannot reuse the memory that the warm-up
      // cached.
      c10::cuda::CUDACachingAllocator::emptyCache();
      graph = std::make_shared<at::cuda::CUDAGraph>();
      graph->capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
      return absl::OkStatus();
    }));
    absl::Status captured = Run(work);
    // Even a failed capture must be ended.
    captured.Update(Run([&] {
      graph->capture_end();
      return absl::OkStatus();
    }));
    RETURN_IF_ERROR(captured);
    // Keeps `work` alive, because the graph uses the addresses of the tensors that `work` holds.
    return [this, replay = Work([graph, kept = std::move(work)] {
                    graph->replay();
                    return absl::OkStatus();
                  })] { return Run(replay); };
  }

 private:
  c10::cuda::CUDAStream torch_stream_;
};

}  // namespace

int64_t TorchBytes(const Device& gpu) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  const auto stats =
      c10::cuda::CUDACachingAllocator::getDeviceStats(c10::Device(gpu.name()).index());
  return stats.reserved_bytes.front().current;  // The first entry is the total of all pools.
}

void LimitTorchBytes(const Device& gpu, int64_t bytes) {
  const c10::DeviceIndex index = c10::Device(gpu.name()).index();
  at::globalContext().lazyInitDevice(at::kCUDA);
  cudaDeviceProp properties = {};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
  const double share = static_cast<double>(bytes) / static_cast<double>(properties.totalGlobalMem);
  const c10::cuda::CUDAGuard current(index);
  c10::cuda::CUDACachingAllocator::setMemoryFraction(std::min(share, 1.0), index);
}

absl::StatusOr<std::unique_ptr<ComputeStream>> OpenCudaComputeStream(ComputeStream::Parts parts) {
  std::unique_ptr<ComputeStream> compute;
  RETURN_IF_ERROR(CatchTorchErrors([&] {
    at::globalContext().lazyInitDevice(at::kCUDA);
    const c10::DeviceIndex index = c10::Device(parts.device->name()).index();
    compute = std::make_unique<CudaComputeStream>(std::move(parts), index);
  }));
  return compute;
}

}  // namespace rollpack
