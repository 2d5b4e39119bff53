#include "replay/cuda_device.h"

#include <algorithm>
#include <utility>

#include <cuda_runtime_api.h>

#include "replay/pages.h"
#include "schema/status.h"

namespace rollpack {
namespace {

absl::Status Check(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Otherwise the next kernel launch of this thread reports it again.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat(what, ": ", cudaGetErrorString(error))};
}

// Makes a GPU current for a scope, and then gives the thread back the one that its owner chose.
// A failure here shows in the call that the scope is for.
class OnGpu {
 public:
  explicit OnGpu(int index) : index_(index), previous_(index) {
    cudaGetDevice(&previous_);
    if (previous_ != index_) cudaSetDevice(index_);
  }
  ~OnGpu() {
    if (previous_ != index_) cudaSetDevice(previous_);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  int index_;
  int previous_;
};

class CudaEvent final : public Event {
 public:
  CudaEvent(int index, cudaEvent_t event) : index_(index), event_(event, cudaEventDestroy) {}

  absl::Status Record(Stream stream) override {
    const OnGpu scope(index_);
    return Check(cudaEventRecord(event_.get(), static_cast<cudaStream_t>(stream)),
                 "cudaEventRecord");
  }

  absl::Status Precede(Stream stream) override {
    const OnGpu scope(index_);
    return Check(cudaStreamWaitEvent(static_cast<cudaStream_t>(stream), event_.get(), 0),
                 "cudaStreamWaitEvent");
  }

  absl::Status Wait() override {
    return Check(cudaEventSynchronize(event_.get()), "cudaEventSynchronize");
  }

 private:
  int index_;
  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> event_;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {}

  std::string name() const override { return absl::StrCat("cuda:", index_); }
  bool is_host() const override { return false; }

  // Registering huge pages is several times faster than cudaMallocHost for a large store.
  absl::StatusOr<Memory> AllocateHost(int64_t bytes) override {
    ASSIGN_OR_RETURN(const Memory pages, AllocatePages(bytes));
    const OnGpu scope(index_);
    const absl::Status pinned =
        Check(cudaHostRegister(pages.get(), std::max<int64_t>(bytes, 1), cudaHostRegisterPortable),
              "cudaHostRegister");
    if (!pinned.ok()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("pinning ", bytes, " bytes was refused (", pinned.message(),
                       "); check free memory and the locked-memory limit, ulimit -l"));
    }
    return Memory(pages.get(), [pages](std::byte* start) { cudaHostUnregister(start); });
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    const OnGpu scope(index_);
    void* start = nullptr;
    RETURN_IF_ERROR(About(absl::StrCat("cannot allocate ", bytes, " bytes on ", name()),
                          Check(cudaMalloc(&start, bytes), "cudaMalloc")));
    return Memory(static_cast<std::byte*>(start), cudaFree);
  }

  absl::StatusOr<OwnedStream> CreateStream(Priority priority) override {
    const OnGpu scope(index_);
    int normal = 0;
    int high = 0;
    RETURN_IF_ERROR(Check(cudaDeviceGetStreamPriorityRange(&normal, &high), "stream priorities"));
    cudaStream_t stream = nullptr;
    RETURN_IF_ERROR(Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                                       priority == Priority::kHigh ? high : normal),
                          "cudaStreamCreate"));
    return OwnedStream(stream, cudaStreamDestroy);
  }

  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override {
    const OnGpu scope(index_);
    cudaEvent_t event = nullptr;
    RETURN_IF_ERROR(
        Check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
              "cudaEventCreate"));
    return std::make_unique<CudaEvent>(index_, event);
  }

  absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) override {
    const OnGpu scope(index_);
    return Check(
        cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)),
        "cudaMemcpyAsync");
  }

  absl::Status Synchronize(Stream stream) override {
    const OnGpu scope(index_);
    return Check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "cudaStreamSynchronize");
  }

 private:
  int index_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(int index) {
  int count = 0;
  if (const absl::Status found = Check(cudaGetDeviceCount(&count), "CUDA says"); !found.ok()) {
    return absl::FailedPreconditionError(absl::StrCat("no GPU was found (", found.message(), ")"));
  }
  if (index >= count) {
    return absl::FailedPreconditionError(absl::StrCat("this machine has only ", count, " GPUs"));
  }
  return std::make_shared<CudaDevice>(index);
}

}  // namespace rollpack
