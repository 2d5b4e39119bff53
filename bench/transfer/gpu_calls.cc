#include "bench/transfer/gpu_calls.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "rollpack/schema/status.h"

#ifdef ROLLPACK_WITH_CUDA
#include "bench/transfer/kernels.h"
#include "rollpack/replay/cuda_status.h"
#endif

namespace rollpack {

absl::StatusOr<GpuCalls> GpuCalls::Create(const std::shared_ptr<Device>& device) {
  GpuCalls calls;
  calls.device_ = device;
  calls.is_gpu_ = device->name().starts_with("cuda:");
#ifdef ROLLPACK_WITH_CUDA
  if (calls.is_gpu_) {
    RETURN_IF_ERROR(CheckCuda(cudaSetDevice(device->index()), "cudaSetDevice"));
  }
#endif
  ASSIGN_OR_RETURN(calls.stream_, device->CreateStream(Device::Priority::kNormal));
  return calls;
}

absl::Status GpuCalls::CopyAll([[maybe_unused]] const Copies& copies) const {
#ifdef ROLLPACK_WITH_CUDA
  if (is_gpu_) {
    cudaMemcpyAttributes attributes = {};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    size_t first = 0;
#if CUDART_VERSION >= 13000
    const cudaError_t error =
        cudaMemcpyBatchAsync(copies.to.data(), copies.from.data(), copies.bytes.data(),
                             copies.to.size(), &attributes, &first, 1, AsCuda(stream()));
#else
    size_t failed = 0;
    const cudaError_t error = cudaMemcpyBatchAsync(
        const_cast<void**>(copies.to.data()), const_cast<void**>(copies.from.data()),
        const_cast<size_t*>(copies.bytes.data()), copies.to.size(), &attributes, &first, 1, &failed,
        AsCuda(stream()));
#endif
    return CheckCuda(error, "cudaMemcpyBatchAsync");
  }
#endif
  return absl::FailedPreconditionError("cudaMemcpyBatchAsync needs a GPU");
}

absl::Status GpuCalls::Scatter(std::span<std::byte> all, std::span<const ScatterJob> jobs) const {
#ifdef ROLLPACK_WITH_CUDA
  if (is_gpu_) {
    RETURN_IF_ERROR(
        CheckCuda(cudaMemsetAsync(all.data(), 0, all.size(), AsCuda(stream())), "cudaMemsetAsync"));
    for (const ScatterJob& job : jobs) {
      RETURN_IF_ERROR(CheckCuda(LaunchScatter(job, AsCuda(stream())), "the scatter kernel"));
    }
    return absl::OkStatus();
  }
#endif
  RETURN_IF_ERROR(Finish());
  std::ranges::fill(all, std::byte{0});
  for (const ScatterJob& job : jobs) {
    for (int64_t i = 0; i < job.rows * job.width; ++i) ScatterOne(job, i);
  }
  return absl::OkStatus();
}

absl::Status GpuCalls::Busy(double microseconds) const {
#ifdef ROLLPACK_WITH_CUDA
  if (is_gpu_) {
    return CheckCuda(LaunchBusy(static_cast<int64_t>(microseconds * 1e3), AsCuda(stream())),
                     "the busy kernel");
  }
#endif
  using Clock = std::chrono::steady_clock;
  RETURN_IF_ERROR(Finish());
  const auto end = Clock::now() + std::chrono::duration<double, std::micro>(microseconds);
  while (Clock::now() < end) continue;
  return absl::OkStatus();
}

}  // namespace rollpack
