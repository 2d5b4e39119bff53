#include "replay/cuda_device.h"

#include <algorithm>
#include <utility>

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include "replay/cuda_status.h"
#include "replay/kernels.h"
#include "replay/pages.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// A GPU's primary context, which PyTorch shares. The runtime's cudaSetDevice cannot give a thread
// back its having no context: it would make one on GPU 0. The driver can, and the runtime finds its
// functions, so that nothing links to it.
struct Context {
  PFN_cuCtxGetCurrent_v4000 get_current = nullptr;
  PFN_cuCtxSetCurrent_v4000 set_current = nullptr;
  CUcontext handle = nullptr;

  static absl::StatusOr<Context> Open(int index) {
    Context context;
    RETURN_IF_ERROR(Find("cuCtxGetCurrent", context.get_current));
    RETURN_IF_ERROR(Find("cuCtxSetCurrent", context.set_current));
    CUcontext previous = nullptr;
    context.get_current(&previous);
    const absl::Status opened = CheckCuda(cudaSetDevice(index), "cudaSetDevice");
    context.get_current(&context.handle);
    context.set_current(previous);
    RETURN_IF_ERROR(opened);
    return context;
  }

  template <typename Function>
  static absl::Status Find(const char* name, Function& function) {
    void* found = nullptr;
    RETURN_IF_ERROR(
        CheckCuda(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault), name));
    function = reinterpret_cast<Function>(found);
    return found != nullptr ? absl::OkStatus()
                            : absl::InternalError(absl::StrCat("the driver has no ", name));
  }
};

// Makes a GPU current for a scope, and then leaves the thread as its owner had it. Calls in the
// scope do not disturb a graph that another thread is capturing. A failure here shows in them.
class OnGpu {
 public:
  explicit OnGpu(const Context& context) : context_(context) {
    context_.get_current(&previous_);
    if (previous_ != context_.handle) context_.set_current(context_.handle);
    cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  ~OnGpu() {
    cudaThreadExchangeStreamCaptureMode(&mode_);
    if (previous_ != context_.handle) context_.set_current(previous_);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  const Context& context_;
  CUcontext previous_ = nullptr;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class CudaEvent final : public Event {
 public:
  CudaEvent(const Context& context, cudaEvent_t event) : context_(context), event_(event) {}
  ~CudaEvent() override {
    const OnGpu scope(context_);
    cudaEventDestroy(event_);
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;

  absl::Status Record(Stream stream) override {
    const OnGpu scope(context_);
    return CheckCuda(cudaEventRecord(event_, AsCuda(stream)), "cudaEventRecord");
  }

  absl::Status Precede(Stream stream) override {
    const OnGpu scope(context_);
    return CheckCuda(cudaStreamWaitEvent(AsCuda(stream), event_, 0), "cudaStreamWaitEvent");
  }

  absl::Status Wait() override {
    const OnGpu scope(context_);
    return CheckCuda(cudaEventSynchronize(event_), "cudaEventSynchronize");
  }

  bool Reached() override {
    const OnGpu scope(context_);
    return cudaEventQuery(event_) != cudaErrorNotReady;
  }

  absl::StatusOr<double> SecondsSince(const Event& earlier) const override {
    const OnGpu scope(context_);
    float milliseconds = 0;
    RETURN_IF_ERROR(CheckCuda(
        cudaEventElapsedTime(&milliseconds, dynamic_cast<const CudaEvent&>(earlier).event_, event_),
        "cudaEventElapsedTime"));
    return milliseconds / 1e3;
  }

 private:
  Context context_;
  cudaEvent_t event_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, const Context& context) : index_(index), context_(context) {}

  std::string name() const override { return absl::StrCat("cuda:", index_); }
  bool is_host() const override { return false; }

  // Registering huge pages that several threads have touched is several times faster than
  // cudaMallocHost for a large store.
  absl::StatusOr<Memory> AllocateHost(int64_t bytes) override {
    ASSIGN_OR_RETURN(const Memory pages, AllocatePages(bytes));
    TouchPages(pages.get(), bytes);
    const OnGpu scope(context_);
    const absl::Status pinned =
        CheckCuda(cudaHostRegister(pages.get(), std::max<int64_t>(bytes, 1),
                                   cudaHostRegisterPortable | cudaHostRegisterMapped),
                  "cudaHostRegister");
    if (!pinned.ok()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("pinning ", bytes, " bytes was refused (", pinned.message(),
                       "); check free memory and the locked-memory limit, ulimit -l"));
    }
    return Memory(pages.get(), [pages, context = context_](std::byte* start) {
      const OnGpu later(context);
      cudaHostUnregister(start);
    });
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    const OnGpu scope(context_);
    void* start = nullptr;
    RETURN_IF_ERROR(
        About(absl::StrCat("cannot allocate ", bytes, " bytes on ", name()),
              CheckCuda(cudaMalloc(&start, std::max<int64_t>(bytes, 1)), "cudaMalloc")));
    return Memory(static_cast<std::byte*>(start), [context = context_](std::byte* at) {
      const OnGpu later(context);
      cudaFree(at);
    });
  }

  absl::StatusOr<int64_t> FreeBytes() override {
    const OnGpu scope(context_);
    size_t free = 0;
    size_t total = 0;
    RETURN_IF_ERROR(CheckCuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo"));
    return static_cast<int64_t>(free);
  }

  absl::StatusOr<std::byte*> Map(std::byte* host) override {
    const OnGpu scope(context_);
    void* mapped = nullptr;
    RETURN_IF_ERROR(
        CheckCuda(cudaHostGetDevicePointer(&mapped, host, 0), "cudaHostGetDevicePointer"));
    return static_cast<std::byte*>(mapped);
  }

  absl::StatusOr<OwnedStream> CreateStream(Priority priority) override {
    const OnGpu scope(context_);
    int normal = 0;
    int high = 0;
    RETURN_IF_ERROR(
        CheckCuda(cudaDeviceGetStreamPriorityRange(&normal, &high), "stream priorities"));
    cudaStream_t stream = nullptr;
    RETURN_IF_ERROR(
        CheckCuda(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                               priority == Priority::kHigh ? high : normal),
                  "cudaStreamCreate"));
    return OwnedStream(stream, [context = context_](cudaStream_t made) {
      const OnGpu later(context);
      cudaStreamDestroy(made);
    });
  }

  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override {
    return NewEvent(cudaEventDisableTiming);
  }
  absl::StatusOr<std::unique_ptr<Event>> CreateTimedEvent() override {
    return NewEvent(cudaEventDefault);
  }

  absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) override {
    const OnGpu scope(context_);
    return CheckCuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, AsCuda(stream)),
                     "cudaMemcpyAsync");
  }

  absl::Status Unpack(const UnpackJob& job, Stream stream) override {
    const OnGpu scope(context_);
    return CheckCuda(LaunchUnpack(job, AsCuda(stream)), "the unpack kernel");
  }

  absl::Status Pack(const PackJob& job, Stream stream) override {
    const OnGpu scope(context_);
    return CheckCuda(LaunchPack(job, AsCuda(stream)), "the pack kernel");
  }

  absl::Status Synchronize(Stream stream) override {
    const OnGpu scope(context_);
    return CheckCuda(cudaStreamSynchronize(AsCuda(stream)), "cudaStreamSynchronize");
  }

 private:
  absl::StatusOr<std::unique_ptr<Event>> NewEvent(unsigned flags) const {
    const OnGpu scope(context_);
    cudaEvent_t event = nullptr;
    RETURN_IF_ERROR(CheckCuda(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | flags),
                              "cudaEventCreate"));
    return std::make_unique<CudaEvent>(context_, event);
  }

  int index_;
  Context context_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(int index) {
  int count = 0;
  if (const absl::Status found = CheckCuda(cudaGetDeviceCount(&count), "CUDA says"); !found.ok()) {
    return absl::FailedPreconditionError(absl::StrCat("no GPU was found (", found.message(), ")"));
  }
  if (index >= count) {
    return absl::FailedPreconditionError(absl::StrCat("this machine has only ", count, " GPUs"));
  }
  ASSIGN_OR_RETURN(const Context context, Context::Open(index));
  return std::make_shared<CudaDevice>(index, context);
}

}  // namespace rollpack
