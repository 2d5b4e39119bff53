// The runtime's calls that copy and fill memory.

#include <algorithm>
#include <cstring>
#include <vector>

#include "tests/stand_in/runtime/capture.h"
#include "tests/stand_in/runtime/memory.h"
#include "tests/stand_in/runtime/process.h"
#include "tests/stand_in/runtime/streams.h"

namespace stand_in {
namespace {

constexpr const char* kCopy = "a copy";

uintptr_t AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool IsOnDevice(const Allocation* allocation) {
  return allocation != nullptr && allocation->gpu != Allocation::kPinned;
}

void CountCopy(const Allocation* to, const Allocation* from, int64_t bytes) {
  if (IsOnDevice(to) && IsOnDevice(from)) {
    Count(Counter::kD2dCopies);
  } else if (IsOnDevice(to)) {
    Count(Counter::kH2dCopies);
    Count(Counter::kH2dBytes, bytes);
  } else if (IsOnDevice(from)) {
    Count(Counter::kD2hCopies);
    Count(Counter::kD2hBytes, bytes);
  }
}

// A source on the host is remembered as it was when the copy was queued. CUDA reads a pageable one
// then. A pinned one must still be the same when the copy runs, unless other work has written it.
Work QueuedCopy(void* to, const void* from, size_t bytes) {
  const Allocation* const target = Find(AddressOf(to), bytes);
  const Allocation* const source = Find(AddressOf(from), bytes);
  CountCopy(target, source, static_cast<int64_t>(bytes));
  const auto* const first = static_cast<const std::byte*>(from);
  return [=, remembered = std::vector(first, IsOnDevice(source) ? first : first + bytes),
          writes = source == nullptr ? 0 : source->writes] {
    const std::byte* read = remembered.data();
    if (source != nullptr) {
      read = Use(AddressOf(from), bytes, Access::kRead, kCopy);
      if (source->writes == writes && !remembered.empty() &&
          std::memcmp(remembered.data(), read, bytes) != 0) {
        FailRefilled(kCopy);
      }
    }
    std::memmove(target == nullptr ? to : Use(AddressOf(to), bytes, Access::kWrite, kCopy), read,
                 bytes);
  };
}

cudaError_t Copy(void* to, const void* from, size_t bytes, cudaStream_t handle) {
  Stream& stream = StreamOnThisGpu(handle, "a copy");
  if (bytes == 0) return cudaSuccess;
  const bool to_pageable = Find(AddressOf(to), bytes) == nullptr;
  if (to_pageable || Find(AddressOf(from), bytes) == nullptr) {
    CheckNotCapturing(stream, "a copy with pageable memory");
  }
  Submit(stream, [=] { return QueuedCopy(to, from, bytes); });
  if (to_pageable) HostWait(stream.clock);
  return cudaSuccess;
}

}  // namespace
}  // namespace stand_in

using stand_in::Call;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUDA's names are in camel case.

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return Call(__func__, [&] { return stand_in::Copy(to, from, bytes, stream); });
}

cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const size_t* bytes,
                                 size_t count, cudaMemcpyAttributes* /*attributes*/,
                                 size_t* /*firsts*/, size_t /*kinds*/, cudaStream_t stream) {
  return Call(__func__, [&] {
    if (stream == nullptr) return cudaErrorInvalidValue;
    for (size_t i = 0; i < count; ++i) stand_in::Copy(to[i], from[i], bytes[i], stream);
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  const auto fill = [=] {
    std::memset(stand_in::Use(stand_in::AddressOf(to), bytes, stand_in::Access::kWrite, "a memset"),
                value, bytes);
  };
  return Call(__func__, [&] {
    if (bytes == 0) return cudaSuccess;
    Submit(
        stand_in::StreamOnThisGpu(stream, "cudaMemsetAsync"), [=] { return fill; },
        /*is_launch=*/true);
    return cudaSuccess;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
