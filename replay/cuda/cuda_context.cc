#include "replay/cuda/cuda_context.h"

#include <string>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

template <typename... Parts>
absl::Status Unusable(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

template <typename Function>
absl::Status FindInDriver(const char* name, Function& function) {
  void* found = nullptr;
  RETURN_IF_ERROR(
      CheckCuda(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault), name));
  function = reinterpret_cast<Function>(found);
  return found != nullptr ? absl::OkStatus()
                          : absl::InternalError(absl::StrCat("the driver has no ", name));
}

// Explains why no GPU can be used. The CUDA runtime gives the same error for an old driver as for a
// missing driver, so the driver's version tells the two apart.
absl::Status NoGpu(cudaError_t error) {
  const absl::Status cuda_error = CheckCuda(error, "CUDA says");
  if (error == cudaErrorInitializationError) {
    return Unusable("no GPU can be used (", cuda_error.message(),
                    "), as happens in a process that was forked after CUDA had started");
  }
  if (error != cudaErrorInsufficientDriver)
    return Unusable("no GPU was found (", cuda_error.message(), ")");
  int version = 0;
  cudaDriverGetVersion(&version);
  const std::string found = version == 0 ? "has no NVIDIA driver"
                                         : absl::StrCat("has a driver for CUDA ", version / 1000,
                                                        ".", version % 1000 / 10);
  return Unusable("no GPU can be used: rollpack was built for CUDA ", CUDART_VERSION / 1000,
                  CUDART_VERSION < 13000 ? " (CUDA 12 needs driver 525 or newer)"
                                         : " (CUDA 13 needs driver 580 or newer)",
                  ", and this machine ", found);
}

}  // namespace

absl::Status CudaContext::UsedAfterFork() {
  return Unusable("a forked process cannot use the GPU, as its parent had started CUDA; start it ",
                  "with spawn or exec, or fork it earlier");
}

// These calls create no CUDA context, so checking a GPU that turns out unusable takes none of its
// memory.
absl::Status CudaContext::CheckGpu(int index) {
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return NoGpu(error);
  }
  static const OwnerProcess started_cuda;
  if (!started_cuda.is_current()) return UsedAfterFork();
  if (index >= count) return Unusable("this machine has only ", count, " GPUs");
  int major = 0;
  int minor = 0;
  RETURN_IF_ERROR(
      CheckCuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index),
                "cudaDeviceGetAttribute"));
  RETURN_IF_ERROR(
      CheckCuda(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index),
                "cudaDeviceGetAttribute"));
  if (10 * major + minor >= ROLLPACK_OLDEST_GPU) return absl::OkStatus();
  return Unusable("the GPU has compute capability ", major, ".", minor,
                  ", and rollpack's kernels need ", ROLLPACK_OLDEST_GPU / 10, ".",
                  ROLLPACK_OLDEST_GPU % 10, " or newer");
}

absl::StatusOr<CudaContext> CudaContext::Open(int index) {
  RETURN_IF_ERROR(CheckGpu(index));
  CudaContext context;
  RETURN_IF_ERROR(FindInDriver("cuCtxGetCurrent", context.get_current_));
  RETURN_IF_ERROR(FindInDriver("cuCtxSetCurrent", context.set_current_));
  CUcontext previous = nullptr;
  context.get_current_(&previous);
  const absl::Status opened = CheckCuda(cudaSetDevice(index), "cudaSetDevice");
  context.get_current_(&context.handle_);
  context.set_current_(previous);
  RETURN_IF_ERROR(opened);
  return context;
}

CudaContext::Scope::Scope(const CudaContext& context) : context_(context) {
  context_.get_current_(&previous_);
  if (previous_ != context_.handle_) context_.set_current_(context_.handle_);
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

CudaContext::Scope::~Scope() {
  cudaThreadExchangeStreamCaptureMode(&mode_);
  if (previous_ != context_.handle_) context_.set_current_(previous_);
}

}  // namespace rollpack
