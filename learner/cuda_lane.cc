#include "learner/cuda_lane.h"

#include <algorithm>

#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include "schema/status.h"

namespace rollpack {
namespace {

class CudaLane final : public Lane {
 public:
  CudaLane(Parts parts, c10::DeviceIndex index)
      : Lane(std::move(parts)),
        torch_stream_(
            c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(stream()), index)) {}

  absl::Status Run(const Work& work) override {
    return CatchTorchErrors([&] {
      const c10::cuda::CUDAStreamGuard current(torch_stream_);
      work();
    });
  }

  absl::StatusOr<Graph> Capture(Work work) override {
    // The first runs make cuBLAS handles and workspaces, which a capture may not.
    for (int i = 0; i < 3; ++i) RETURN_IF_ERROR(Run(work));
    RETURN_IF_ERROR(Finish());
    std::shared_ptr<at::cuda::CUDAGraph> graph;
    RETURN_IF_ERROR(Run([&] {
      // The graph has a pool of its own, which the warm-up's cached memory cannot serve.
      c10::cuda::CUDACachingAllocator::emptyCache();
      graph = std::make_shared<at::cuda::CUDAGraph>();
      graph->capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
    }));
    absl::Status captured = Run(work);
    captured.Update(Run([&] { graph->capture_end(); }));  // Even a failed capture must be ended.
    RETURN_IF_ERROR(captured);
    // `work` is kept for the tensors that it holds, whose addresses are in the graph.
    return [this, replay = Work([graph, kept = std::move(work)] { graph->replay(); })] {
      return Run(replay);
    };
  }

 private:
  c10::cuda::CUDAStream torch_stream_;
};

}  // namespace

int64_t TorchBytes(const Device& gpu) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  const auto stats =
      c10::cuda::CUDACachingAllocator::getDeviceStats(c10::Device(gpu.name()).index());
  return stats.reserved_bytes.front().current;  // The first is the sum of its pools.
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

absl::StatusOr<std::unique_ptr<Lane>> OpenCudaLane(Lane::Parts parts) {
  std::unique_ptr<Lane> lane;
  RETURN_IF_ERROR(CatchTorchErrors([&] {
    at::globalContext().lazyInitDevice(at::kCUDA);
    // Otherwise float32 convolutions keep 10 bits, and a saved policy would act differently on a
    // CPU.
    at::globalContext().setAllowTF32CuDNN(false);
    const c10::DeviceIndex index = c10::Device(parts.device->name()).index();
    lane = std::make_unique<CudaLane>(std::move(parts), index);
  }));
  return lane;
}

}  // namespace rollpack
