// Directs CUDA calls to one GPU, whichever thread makes them.
#ifndef ROLLPACK_REPLAY_CUDA_CUDA_CONTEXT_H_
#define ROLLPACK_REPLAY_CUDA_CUDA_CONTEXT_H_

#include <absl/status/statusor.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include "rollpack/replay/cuda_status.h"
#include "rollpack/replay/owner_process.h"

namespace rollpack {

// A GPU's primary context, which PyTorch shares. Contexts are switched with the driver API, because
// the runtime's cudaSetDevice cannot restore a thread to having no context: it would create a
// context on GPU 0. The driver's functions are looked up through the runtime, so nothing links to
// the driver.
class CudaContext {
 public:
  // Fails with kFailedPrecondition and the reason if there is no such GPU, or if rollpack's kernels
  // cannot run on it.
  static absl::StatusOr<CudaContext> Open(int index);

  // Makes the GPU current on this thread, and restores the previous context on destruction. CUDA
  // calls in the scope do not disturb a graph that another thread is capturing. If the switch
  // fails, those calls report the error.
  class Scope {
   public:
    explicit Scope(const CudaContext& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const CudaContext& context_;
    CUcontext previous_ = nullptr;
    cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
  };

  // Runs `call` inside a Scope, and names it `what` in errors. In a forked child, which may not use
  // CUDA, fails without running `call`.
  template <typename Call>
  absl::Status Run(const char* what, Call call) const {
    if (!owner_.is_current()) return UsedAfterFork();
    const Scope scope(*this);
    return CheckCuda(call(), what);
  }

 private:
  static absl::Status UsedAfterFork();
  static absl::Status CheckGpu(int index);

  PFN_cuCtxGetCurrent_v4000 get_current_ = nullptr;
  PFN_cuCtxSetCurrent_v4000 set_current_ = nullptr;
  CUcontext handle_ = nullptr;
  OwnerProcess owner_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_CUDA_CUDA_CONTEXT_H_
