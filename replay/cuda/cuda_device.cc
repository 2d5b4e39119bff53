#include "replay/cuda/cuda_device.h"

#include <algorithm>
#include <thread>
#include <utility>

#include <cuda_runtime_api.h>

#include "replay/cuda/cuda_context.h"
#include "replay/cuda/pinned_pages.h"
#include "replay/device/copy_counts.h"
#include "replay/device/pages.h"
#include "replay/kernels/kernels.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(const CudaContext& context, cudaEvent_t event) : context_(context), event_(event) {}
  ~CudaEvent() override {
    context_.Run("cudaEventDestroy", [&] { return cudaEventDestroy(event_); }).IgnoreError();
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;

  absl::Status Record(Stream stream) override {
    return context_.Run("cudaEventRecord", [&] { return cudaEventRecord(event_, AsCuda(stream)); });
  }

  absl::Status Precede(Stream stream) override {
    return context_.Run("cudaStreamWaitEvent",
                        [&] { return cudaStreamWaitEvent(AsCuda(stream), event_, 0); });
  }

  absl::Status Wait() override {
    return context_.Run("cudaEventSynchronize", [&] { return cudaEventSynchronize(event_); });
  }

  // CUDA has no wait with a time limit, so this polls. It spins for about as long as waking a
  // thread takes, and then sleeps for a small share of the time that it has waited so far.
  absl::StatusOr<bool> WaitFor(std::chrono::duration<double> limit) override {
    constexpr std::chrono::microseconds kSpin(50);
    const auto start = std::chrono::steady_clock::now();
    while (true) {
      const auto waited = std::chrono::steady_clock::now() - start;
      ASSIGN_OR_RETURN(const bool reached, Query());
      if (reached || waited >= limit) return reached;
      if (waited > kSpin) std::this_thread::sleep_for(waited / 8);
    }
  }

  bool Reached() override { return Query().value_or(true); }

  absl::StatusOr<double> SecondsSince(const Event& earlier) const override {
    float milliseconds = 0;
    RETURN_IF_ERROR(context_.Run("cudaEventElapsedTime", [&] {
      return cudaEventElapsedTime(&milliseconds, dynamic_cast<const CudaEvent&>(earlier).event_,
                                  event_);
    }));
    return milliseconds / 1e3;
  }

 private:
  absl::StatusOr<bool> Query() {
    cudaError_t state = cudaSuccess;
    RETURN_IF_ERROR(context_.Run("cudaEventQuery", [&] {
      state = cudaEventQuery(event_);
      return state == cudaErrorNotReady ? cudaSuccess : state;
    }));
    return state == cudaSuccess;
  }

  CudaContext context_;
  cudaEvent_t event_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, const CudaContext& context) : index_(index), context_(context) {}

  std::string name() const override { return absl::StrCat("cuda:", index_); }
  bool is_host() const override { return false; }

  absl::StatusOr<Memory> AllocateHost(int64_t bytes) override {
    ASSIGN_OR_RETURN(const Memory pages, AllocatePages(bytes));
    return Pin(pages, bytes, InChild::kCopy);
  }

  // Registering huge pages that several threads have touched is several times faster than
  // cudaMallocHost for a large store.
  absl::StatusOr<Memory> Pin(const Memory& pages, int64_t bytes, InChild in_child) override {
    bytes = std::max<int64_t>(bytes, 1);
    TouchPages(pages.get(), bytes);
    const Memory kept = KeepOutOfForks(pages, bytes, in_child);
    const absl::Status pinned = context_.Run("cudaHostRegister", [&] {
      return cudaHostRegister(kept.get(), bytes, cudaHostRegisterPortable | cudaHostRegisterMapped);
    });
    RETURN_IF_ERROR(About(absl::StrCat("cannot pin ", bytes, " bytes of host memory"), pinned));
    return Memory(kept.get(), [kept, context = context_](std::byte* start) {
      context.Run("cudaHostUnregister", [&] { return cudaHostUnregister(start); }).IgnoreError();
    });
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    void* start = nullptr;
    absl::Status allocated =
        context_.Run("cudaMalloc", [&] { return cudaMalloc(&start, std::max<int64_t>(bytes, 1)); });
    if (absl::IsResourceExhausted(allocated)) {
      allocated = absl::ResourceExhaustedError(absl::StrCat(
          "out of memory, with ", FreeBytes().value_or(0), " bytes free (what PyTorch ",
          "has freed counts as taken until torch.cuda.empty_cache)"));
    }
    RETURN_IF_ERROR(
        About(absl::StrCat("cannot allocate ", bytes, " bytes on ", name()), allocated));
    return Memory(static_cast<std::byte*>(start), [context = context_](std::byte* at) {
      context.Run("cudaFree", [&] { return cudaFree(at); }).IgnoreError();
    });
  }

  absl::StatusOr<int64_t> FreeBytes() override {
    size_t free = 0;
    size_t total = 0;
    RETURN_IF_ERROR(context_.Run("cudaMemGetInfo", [&] { return cudaMemGetInfo(&free, &total); }));
    return static_cast<int64_t>(free);
  }

  absl::StatusOr<std::byte*> Map(std::byte* host) override {
    void* mapped = nullptr;
    RETURN_IF_ERROR(context_.Run("cudaHostGetDevicePointer",
                                 [&] { return cudaHostGetDevicePointer(&mapped, host, 0); }));
    return static_cast<std::byte*>(mapped);
  }

  absl::StatusOr<OwnedStream> CreateStream(Priority priority) override {
    int normal = 0;
    int high = 0;
    RETURN_IF_ERROR(context_.Run("stream priorities",
                                 [&] { return cudaDeviceGetStreamPriorityRange(&normal, &high); }));
    cudaStream_t stream = nullptr;
    RETURN_IF_ERROR(context_.Run("cudaStreamCreate", [&] {
      return cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                          priority == Priority::kHigh ? high : normal);
    }));
    return OwnedStream(stream, [context = context_](cudaStream_t made) {
      context.Run("cudaStreamDestroy", [&] { return cudaStreamDestroy(made); }).IgnoreError();
    });
  }

  bool IsPerThread(Stream stream) const override { return AsCuda(stream) == cudaStreamPerThread; }

  std::shared_ptr<void> MakeCurrent() override {
    return std::make_shared<CudaContext::Scope>(context_);
  }

  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override {
    return NewEvent(cudaEventDisableTiming);
  }
  absl::StatusOr<std::unique_ptr<Event>> CreateTimedEvent() override {
    return NewEvent(cudaEventDefault);
  }

  absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) override {
    if (bytes == 0) return absl::OkStatus();
    RETURN_IF_ERROR(context_.Run("cudaMemcpyAsync", [&] {
      return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, AsCuda(stream));
    }));
    CountCopy(bytes);
    return absl::OkStatus();
  }

  absl::Status Unpack(const UnpackJob& job, Stream stream) override {
    return context_.Run("the unpack kernel", [&] { return LaunchUnpack(job, AsCuda(stream)); });
  }

  absl::Status Pack(const PackJob& job, Stream stream) override {
    return context_.Run("the pack kernel", [&] { return LaunchPack(job, AsCuda(stream)); });
  }

  absl::Status CopyRanges(const CopyRangesJob& job, Stream stream) override {
    return context_.Run("the mirror's kernel",
                        [&] { return LaunchCopyRanges(job, AsCuda(stream)); });
  }

  absl::Status Synchronize(Stream stream) override {
    return context_.Run("cudaStreamSynchronize",
                        [&] { return cudaStreamSynchronize(AsCuda(stream)); });
  }

 private:
  absl::StatusOr<std::unique_ptr<Event>> NewEvent(unsigned flags) const {
    cudaEvent_t event = nullptr;
    RETURN_IF_ERROR(context_.Run("cudaEventCreate", [&] {
      return cudaEventCreateWithFlags(&event, cudaEventBlockingSync | flags);
    }));
    return std::make_unique<CudaEvent>(context_, event);
  }

  int index_;
  CudaContext context_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(int index) {
  ASSIGN_OR_RETURN(const CudaContext context, CudaContext::Open(index));
  return std::make_shared<CudaDevice>(index, context);
}

}  // namespace rollpack
