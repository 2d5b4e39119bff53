// What a kernel that translate_ptx.py has turned into C++ runs on.
#ifndef ROLLPACK_TESTS_STAND_IN_RUNTIME_KERNELS_H_
#define ROLLPACK_TESTS_STAND_IN_RUNTIME_KERNELS_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include <cuda_runtime_api.h>

#include "tests/stand_in/runtime/memory.h"

namespace stand_in {

// PTX's state spaces. A generic address may lie in shared memory or in global memory.
enum class Space : uint8_t { kParam, kShared, kGlobal, kGeneric };

// One run of a kernel over its whole grid.
class Launch {
 public:
  // Where shared memory lies among generic addresses.
  static constexpr uint64_t kSharedWindow = uint64_t{1} << 60;

  // A pinned allocation as it was when the launch was queued.
  struct Snapshot {
    uintptr_t address;
    int64_t writes;
    std::vector<std::byte> contents;
  };

  dim3 grid;
  dim3 block;
  std::vector<std::byte> parameters = {};
  std::vector<std::byte> shared = {};
  std::vector<Snapshot> snapshots = {};

  // Where the bytes of a load or a store lie. Fails if they are misaligned or not allocated.
  template <Space kSpace>
  std::byte* At(uint64_t address, size_t bytes, Access access) {
    if (address % bytes != 0) FailAccess("is misaligned");
    if constexpr (kSpace == Space::kGeneric) {
      return address >= kSharedWindow ? At<Space::kShared>(address - kSharedWindow, bytes, access)
                                      : At<Space::kGlobal>(address, bytes, access);
    } else if constexpr (kSpace == Space::kGlobal) {
      // Most accesses lie inside a part of an allocation that this launch has used in the same way.
      const KnownPart& known = known_parts_[KnownPartFor(address, access)];
      if (address >= known.begin && address + bytes <= known.end) [[likely]] {
        return known.contents + (address - known.begin);
      }
      return GlobalAt(address, bytes, access);
    } else {
      std::vector<std::byte>& space = kSpace == Space::kShared ? shared : parameters;
      const uint64_t offset = static_cast<uint32_t>(address);
      if (offset + bytes > space.size()) FailAccess("is outside shared memory or the parameters");
      return &space[offset];
    }
  }

  // Runs every thread, and then has all the memory that they used checked.
  void Run(const struct Kernel& kernel);

 private:
  // The part of an allocation that has been read, or written.
  struct Extent {
    Allocation* allocation;
    Access access;
    std::byte* contents;
    uintptr_t begin;
    uintptr_t end;
  };
  struct KnownPart {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    std::byte* contents = nullptr;  // Of `begin`.
  };
  struct Write {
    std::byte* at;
    std::vector<std::byte> before;
  };

  [[noreturn]] static void FailAccess(const char* fault);
  static constexpr size_t kKnownParts = 128;
  static size_t KnownPartFor(uint64_t address, Access access) {
    return ((address >> 16) * 0x9e3779b97f4a7c15 >> 58) * 2 + static_cast<size_t>(access);
  }
  std::byte* GlobalAt(uint64_t address, size_t bytes, Access access);
  void RunThreads(const Kernel& kernel);
  void RunBeforeAndAfterRefill(const Kernel& kernel);

  std::vector<Extent> extents_;
  std::array<KnownPart, kKnownParts> known_parts_ = {};  // A cache of `extents_`.
  bool reads_snapshots_ = false;
  std::vector<Write>* writes_ = nullptr;  // Where to note them, if anywhere.
};

struct Thread {
  uint3 index;
  uint3 block_index;
  uint64_t* registers;
  int resume_at = 0;  // The number of the barrier that it waits at.
};

struct Kernel {
  struct Parameter {
    size_t offset;
    size_t bytes;
  };

  const char* name;
  std::vector<Parameter> parameters;
  size_t registers;
  size_t shared_bytes;
  // Runs a thread to its next barrier and returns true, or to its end.
  bool (*resume)(Launch& launch, Thread& thread);
};

// The generated files call it as they are loaded.
bool AddKernel(Kernel kernel);

// The instructions that are no single expression of C++.

template <typename T>
T Load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
void Store(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

template <typename Float>
using BitsOfFloat = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;

template <typename Float>
Float FloatOf(uint64_t bits) {
  return std::bit_cast<Float>(static_cast<BitsOfFloat<Float>>(bits));
}

template <typename Float>
uint64_t BitsOf(Float value) {
  return std::bit_cast<BitsOfFloat<Float>>(value);
}

// Reads and writes as the bits in a uint64_t, like any register, but lives in a float.
template <typename Float>
struct FloatRegister {
  Float value;

  FloatRegister& operator=(uint64_t bits) {
    value = FloatOf<Float>(bits);
    return *this;
  }
  operator uint64_t() const { return BitsOf(value); }  // NOLINT(google-explicit-constructor)
};

// The nearest float to `exact` that lies between `exact` and `direction`.
inline float RoundTowards(float direction, double exact) {
  const auto nearest = static_cast<float>(exact);
  const bool overshoots = direction < exact ? nearest > exact : nearest < exact;
  return overshoots ? std::nextafter(nearest, direction) : nearest;
}

inline uint64_t LowBits(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (1ULL << count) - 1; }

inline uint64_t InsertBits(uint64_t field, uint64_t into, uint8_t position, uint8_t length) {
  if (position >= 64) return into;
  const uint64_t mask = LowBits(length) << position;
  return (into & ~mask) | (field << position & mask);
}

inline uint32_t PermuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint32_t selector = selectors >> 4 * i;
    const uint32_t byte = bytes >> 8 * (selector & 7) & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

// A second passes at each reading, or threads that wait for the time would do so one after another.
inline uint64_t GlobalTimer() {
  static uint64_t nanoseconds = 0;
  return nanoseconds += 1'000'000'000;
}

}  // namespace stand_in

#endif  // ROLLPACK_TESTS_STAND_IN_RUNTIME_KERNELS_H_
