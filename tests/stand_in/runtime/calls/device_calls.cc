// The runtime's and the driver's calls that find GPUs, describe them and choose among them.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include <cuda.h>

#include "tests/stand_in/runtime/memory.h"
#include "tests/stand_in/runtime/process.h"

namespace stand_in {
namespace {

std::array<char, kMaxGpus> contexts;  // Their addresses are the handles.

int GpuCount() {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return kMaxGpus;
  const std::string_view list = visible;
  if (list.empty() || list.starts_with('-')) return 0;
  return std::min(kMaxGpus, 1 + static_cast<int>(std::ranges::count(list, ',')));
}

int DriverVersion() { return static_cast<int>(Setting("DRIVER", CUDA_VERSION)); }
int Capability() { return static_cast<int>(Setting("CAPABILITY", 90)); }

// PyTorch counts the GPUs before it gives any of them work.
void LoadOperatorsIfPyTorch(const void* caller) {
  Dl_info library = {};
  if (dladdr(caller, &library) == 0) return;
  if (!std::string_view(library.dli_fname).ends_with("libc10_cuda.so")) return;
  if (dlopen("libstand_in_torch.so", RTLD_LAZY) == nullptr) Fail(dlerror());
}

}  // namespace
}  // namespace stand_in

using stand_in::Call;
using stand_in::ThreadGpu;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUDA's names are in camel case.

// A forked child may ask, and is refused as by CUDA.
cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  if (stand_in::IsBadFork()) return cudaErrorInitializationError;
  stand_in::LoadOperatorsIfPyTorch(__builtin_return_address(0));
  return Call(__func__, [&] {
    if (stand_in::DriverVersion() / 1000 < CUDA_VERSION / 1000) return cudaErrorInsufficientDriver;
    *count = stand_in::GpuCount();
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = stand_in::DriverVersion();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  return Call(__func__, [&] {
    *gpu = std::max(ThreadGpu(), 0);
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int gpu) {
  return Call(__func__, [&] {
    if (gpu < 0 || gpu >= stand_in::GpuCount()) return cudaErrorInvalidDevice;
    ThreadGpu() = gpu;
    stand_in::UseGpu();
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*gpu*/) {
  *properties = {};
  std::strcpy(properties->name, "stand-in, not a GPU");
  properties->major = stand_in::Capability() / 10;
  properties->minor = stand_in::Capability() % 10;
  properties->totalGlobalMem = stand_in::BytesOfEachGpu();
  properties->multiProcessorCount = 1;
  properties->warpSize = 32;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*gpu*/) {
  if (attribute == cudaDevAttrComputeCapabilityMajor) {
    *value = stand_in::Capability() / 10;
  } else if (attribute == cudaDevAttrComputeCapabilityMinor) {
    *value = stand_in::Capability() % 10;
  } else {
    stand_in::Fail("cudaDeviceGetAttribute has no attribute " + std::to_string(attribute));
  }
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInitializationError:
      return "initialization error";
    case cudaErrorInsufficientDriver:
      return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorNotSupported:
      return "operation not supported";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    default:
      return "an error that the stand-in has no words for";
  }
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* status) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (status == nullptr) return cudaSuccess;
  *status = *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context =
      ThreadGpu() < 0 ? nullptr : reinterpret_cast<CUcontext>(&stand_in::contexts[ThreadGpu()]);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  const char* const handle = reinterpret_cast<char*>(context);
  ThreadGpu() = handle == nullptr ? -1 : static_cast<int>(handle - stand_in::contexts.data());
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice gpu, unsigned* flags, int* active) {
  *flags = 0;
  *active = stand_in::HasContext(gpu) ? 1 : 0;
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
