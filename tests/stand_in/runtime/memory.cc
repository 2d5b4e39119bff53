#include "tests/stand_in/runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <string_view>

#include "tests/stand_in/runtime/capture.h"
#include "tests/stand_in/runtime/controls.h"
#include "tests/stand_in/runtime/process.h"
#include "tests/stand_in/runtime/streams.h"

namespace stand_in {
namespace {

constexpr size_t kDeviceRange = size_t{1} << 42;
constexpr size_t kPage = 4096;
// Older uses are forgotten, which can hide a race but never invents one.
constexpr size_t kMaxUses = 4096;
// New device memory holds garbage, as far as that is quick to write.
constexpr size_t kMaxGarbage = size_t{32} << 20;

uintptr_t device_range = 0;
uintptr_t next_device_address = 0;
struct sigaction earlier_handler = {};
std::array<int64_t, kMaxGpus> bytes_in_use = {};

std::map<uintptr_t, Allocation>& Allocations() {
  static auto& allocations = Immortal<std::map<uintptr_t, Allocation>>();
  return allocations;
}

bool IsDeviceAddress(uintptr_t address) {
  return device_range != 0 && address - device_range < kDeviceRange;
}

Allocation* AllocationAt(uintptr_t address) {
  auto after = Allocations().upper_bound(address);
  if (after == Allocations().begin()) return nullptr;
  Allocation& before = (--after)->second;
  return before.Holds(address, 0) ? &before : nullptr;
}

// Names the fault, and lets it strike again under the handler that was there before.
void OnSegmentationFault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  constexpr std::string_view kFault = "stand-in: the host touched device memory\n";
  if (IsDeviceAddress(reinterpret_cast<uintptr_t>(info->si_addr))) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kFault.data(), kFault.size());
  }
  sigaction(SIGSEGV, &earlier_handler, nullptr);
}

std::byte* MapPages(size_t bytes, int protection) {
  void* const start =
      mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) Fail("the host has no room for " + std::to_string(bytes) + " bytes");
  return static_cast<std::byte*>(start);
}

uintptr_t NewDeviceAddress(size_t bytes) {
  if (device_range == 0) {
    next_device_address = device_range =
        reinterpret_cast<uintptr_t>(MapPages(kDeviceRange, PROT_NONE));
    struct sigaction handler = {};
    handler.sa_sigaction = OnSegmentationFault;
    handler.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &handler, &earlier_handler);
  }
  const uintptr_t address = next_device_address;
  next_device_address += (bytes / kPage + 2) * kPage;
  if (!IsDeviceAddress(next_device_address)) Fail("the range of device addresses is used up");
  return address;
}

cudaError_t AllocateOnDevice(void** start, size_t bytes) {
  CheckNoCaptureForbids("cudaMalloc");
  const int gpu = UseGpu();
  if (bytes > static_cast<size_t>(std::max<int64_t>(BytesOfEachGpu() - bytes_in_use[gpu], 0))) {
    return cudaErrorMemoryAllocation;
  }
  const uintptr_t address = bytes == 0 ? 0 : NewDeviceAddress(bytes);
  *start = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  if (bytes == 0) return cudaSuccess;
  std::byte* const contents = MapPages(bytes, PROT_READ | PROT_WRITE);
  std::memset(contents, 0xff, std::min(bytes, kMaxGarbage));
  Allocations()[address] = {address, bytes, gpu, contents};
  bytes_in_use[gpu] += static_cast<int64_t>(bytes);
  return cudaSuccess;
}

cudaError_t Pin(void* start, size_t bytes) {
  CheckNoCaptureForbids("pinning memory");
  UseGpu();
  const auto address = reinterpret_cast<uintptr_t>(start);
  if (AllocationAt(address) != nullptr) return cudaErrorHostMemoryAlreadyRegistered;
  Allocations()[address] = {address, bytes, Allocation::kPinned, static_cast<std::byte*>(start)};
  return cudaSuccess;
}

// CUDA happens to wait for the GPU here. PyTorch's allocators count on that, and others may not.
cudaError_t Release(const char* call, void* start, bool unmap, const void* caller) {
  const bool may_be_in_use = IsInPyTorch(caller);
  return Call(call, [&] {
    CheckNoCaptureForbids(call);
    const int gpu = UseGpu();
    if (start == nullptr) return cudaSuccess;
    const auto found = Allocations().find(reinterpret_cast<uintptr_t>(start));
    if (found == Allocations().end()) Fail(std::string(call) + " was given no allocation");
    const Allocation& allocation = found->second;
    const Clock known = HostClock();  // NOLINT(performance-unnecessary-copy-initialization)
    Count(Counter::kHostWaits);
    RunUntil(EndOfGpu(allocation.gpu == Allocation::kPinned ? gpu : allocation.gpu));
    for (const auto& [stream, uses] : allocation.uses) {
      if (uses.back().position > known[stream] && !may_be_in_use) {
        Fail(std::string(call) + " freed memory that queued work still uses: " + uses.back().user);
      }
    }
    if (allocation.gpu != Allocation::kPinned) {
      bytes_in_use[allocation.gpu] -= static_cast<int64_t>(allocation.bytes);
    }
    if (unmap) munmap(allocation.contents, allocation.bytes);
    Allocations().erase(found);
    return cudaSuccess;
  });
}

}  // namespace

int64_t& BytesOfEachGpu() {
  static int64_t bytes = Setting("MEMORY", int64_t{8} << 30);
  return bytes;
}

Allocation* Find(uintptr_t address, size_t bytes) {
  Allocation* const allocation = AllocationAt(address);
  if (allocation != nullptr ? !allocation->Holds(address, bytes) : IsDeviceAddress(address)) {
    Fail("an access of " + std::to_string(bytes) + " bytes is outside any allocation");
  }
  return allocation;
}

Allocation& FindForWork(uintptr_t address, size_t bytes) {
  Allocation* const allocation = Find(address, bytes);
  if (allocation == nullptr) Fail("the device touched host memory outside any allocation");
  return *allocation;
}

Allocation* PinnedAt(uintptr_t address) {
  Allocation* const allocation = AllocationAt(address);
  return allocation != nullptr && allocation->gpu == Allocation::kPinned ? allocation : nullptr;
}

std::byte* Use(uintptr_t address, size_t bytes, Access access, const char* user) {
  const auto& [stream, clock] = RunningWork();
  Allocation& allocation = FindForWork(address, bytes);
  if (allocation.gpu != Allocation::kPinned && allocation.gpu != stream->gpu) {
    Fail(std::string(user) + " used the memory of the wrong device");
  }
  for (const auto& [other, uses] : allocation.uses) {
    for (auto use = uses.rbegin(); use != uses.rend() && use->position > (*clock)[other]; ++use) {
      if (use->begin < address + bytes && address < use->end &&
          (access == Access::kWrite || use->access == Access::kWrite)) {
        Fail(std::string("two streams race: ") + use->user + " and " + user +
             " use the same memory, one of them writes it, and no event orders them");
      }
    }
  }
  std::deque<Allocation::Use>& own = allocation.uses[stream->index];
  if (own.size() == kMaxUses) own.pop_front();
  own.push_back({address, address + bytes, access, (*clock)[stream->index], user});
  if (access == Access::kWrite) ++allocation.writes;
  return allocation.At(address);
}

void FailRefilled(const char* user) {
  Fail(std::string("the host refilled pinned memory that queued work still uses: ") + user);
}

}  // namespace stand_in

using stand_in::Call;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUDA's names are in camel case.

cudaError_t cudaMalloc(void** start, size_t bytes) {
  return Call(__func__, [&] { return stand_in::AllocateOnDevice(start, bytes); });
}

cudaError_t cudaFree(void* start) {
  return stand_in::Release(__func__, start, /*unmap=*/true, __builtin_return_address(0));
}

cudaError_t cudaHostAlloc(void** start, size_t bytes, unsigned /*flags*/) {
  return Call(__func__, [&] {
    *start = stand_in::MapPages(bytes, PROT_READ | PROT_WRITE);
    return stand_in::Pin(*start, bytes);
  });
}

cudaError_t cudaFreeHost(void* start) {
  return stand_in::Release(__func__, start, /*unmap=*/true, __builtin_return_address(0));
}

cudaError_t cudaHostRegister(void* start, size_t bytes, unsigned /*flags*/) {
  return Call(__func__, [&] { return stand_in::Pin(start, bytes); });
}

cudaError_t cudaHostUnregister(void* start) {
  return stand_in::Release(__func__, start, /*unmap=*/false, __builtin_return_address(0));
}

cudaError_t cudaHostGetDevicePointer(void** mapped, void* host, unsigned /*flags*/) {
  return Call(__func__, [&] {
    stand_in::UseGpu();
    *mapped = host;
    const bool is_pinned = stand_in::PinnedAt(reinterpret_cast<uintptr_t>(host)) != nullptr;
    return is_pinned ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return Call(__func__, [&] {
    const int gpu = stand_in::UseGpu();
    const auto* const found = stand_in::AllocationAt(reinterpret_cast<uintptr_t>(address));
    *attributes = {};
    if (found == nullptr) return cudaSuccess;
    const bool is_pinned = found->gpu == stand_in::Allocation::kPinned;
    attributes->type = is_pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = is_pinned ? gpu : found->gpu;
    attributes->devicePointer = const_cast<void*>(address);
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, [&] {
    const int64_t all = stand_in::BytesOfEachGpu();
    *free = std::max<int64_t>(all - stand_in::bytes_in_use[stand_in::UseGpu()], 0);
    *total = all;
    return cudaSuccess;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

void StandInSetMemory(int64_t bytes) {
  const std::lock_guard lock(stand_in::Mutex());
  stand_in::BytesOfEachGpu() = bytes;
}
