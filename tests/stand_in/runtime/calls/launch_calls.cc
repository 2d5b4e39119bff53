// The runtime's calls that register and launch kernels, those that nvcc generates among them.

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "tests/stand_in/runtime/controls.h"
#include "tests/stand_in/runtime/kernels.h"
#include "tests/stand_in/runtime/process.h"
#include "tests/stand_in/runtime/streams.h"

namespace stand_in {
namespace {

// A launch remembers the pinned allocations that its arguments point to, up to this size each.
constexpr size_t kLargestSnapshot = size_t{1} << 20;

auto& Configuration() {
  thread_local std::tuple<dim3, dim3, size_t, cudaStream_t> configuration;
  return configuration;
}

std::map<std::string_view, Kernel>& TranslatedKernels() {
  static auto& kernels = Immortal<std::map<std::string_view, Kernel>>();
  return kernels;
}

// Of every kernel in the process, PyTorch's too, by the host function that stands for it.
std::unordered_map<const void*, const char*>& KernelNames() {
  static auto& names = Immortal<std::unordered_map<const void*, const char*>>();
  return names;
}

Work QueuedKernel(const Kernel& kernel, Launch launch) {
  for (size_t at = 0; at + sizeof(uintptr_t) <= launch.parameters.size(); at += sizeof(uintptr_t)) {
    const Allocation* const pinned = PinnedAt(Load<uintptr_t>(&launch.parameters[at]));
    if (pinned == nullptr || pinned->bytes > kLargestSnapshot ||
        std::ranges::count(launch.snapshots, pinned->address, &Launch::Snapshot::address) > 0) {
      continue;
    }
    launch.snapshots.push_back(
        {pinned->address, pinned->writes, {pinned->contents, pinned->contents + pinned->bytes}});
  }
  return [&kernel, launch = std::move(launch)]() mutable { launch.Run(kernel); };
}

cudaError_t LaunchByName(std::string_view name, dim3 grid, dim3 block, void** arguments,
                         cudaStream_t handle) {
  const auto found = TranslatedKernels().find(name);
  if (found == TranslatedKernels().end()) Fail("cannot run the kernel " + std::string(name));
  const Kernel& kernel = found->second;
  const unsigned threads = block.x * block.y * block.z;
  if (grid.x * grid.y * grid.z == 0 || threads == 0 || threads > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  Launch launch;
  launch.grid = grid;
  launch.block = block;
  for (const auto [offset, bytes] : kernel.parameters) {
    launch.parameters.resize(offset + bytes);
    std::memcpy(&launch.parameters[offset], *arguments++, bytes);
  }
  Submit(
      StreamOnThisGpu(handle, "a kernel"),
      [&kernel, launch] { return QueuedKernel(kernel, launch); }, /*is_launch=*/true);
  return cudaSuccess;
}

}  // namespace

bool AddKernel(Kernel kernel) {
  const std::string_view name = kernel.name;
  return TranslatedKernels().emplace(name, std::move(kernel)).second;
}

}  // namespace stand_in

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUDA's names are in camel case.

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t /*shared_bytes*/, cudaStream_t stream) {
  std::string_view name;
  {
    const std::lock_guard lock(stand_in::Mutex());
    name = stand_in::KernelNames().at(function);
  }
  // torch.cuda._sleep, which tests use as a slow kernel, counts the cycles of a clock of 2 GHz.
  if (name.find("spin_kernel") != std::string_view::npos) {
    StandInDelay(stream, static_cast<double>(*static_cast<int64_t*>(arguments[0])) / 2e9);
    return cudaSuccess;
  }
  return stand_in::Call(
      __func__, [&] { return stand_in::LaunchByName(name, grid, block, arguments, stream); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

extern "C" {

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
void __cudaUnregisterFatBinary(void** /*binary*/) {}
void __cudaRegisterVar() {}
char __cudaInitModule(void** /*binary*/) { return 0; }

void __cudaRegisterFunction(void** /*binary*/, const char* function, char* name) {
  const std::lock_guard lock(stand_in::Mutex());
  stand_in::KernelNames()[function] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  stand_in::Configuration() = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                       cudaStream_t* stream) {
  std::tie(*grid, *block, *shared, *stream) = stand_in::Configuration();
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
}
