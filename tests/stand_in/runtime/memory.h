// Device memory and pinned memory, and the checks on each use of them. All of this needs the lock.
//
// A device address lies in a range that the host cannot touch, and is never given out twice. The
// bytes that it stands for lie elsewhere.
#ifndef ROLLPACK_TESTS_STAND_IN_RUNTIME_MEMORY_H_
#define ROLLPACK_TESTS_STAND_IN_RUNTIME_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>

namespace stand_in {

enum class Access : uint8_t { kRead, kWrite };

struct Allocation {
  static constexpr int kPinned = -1;

  struct Use {
    uintptr_t begin;
    uintptr_t end;
    Access access;
    int64_t position;  // Of the work, in its stream.
    const char* user;
  };

  uintptr_t address = 0;
  size_t bytes = 0;
  int gpu = kPinned;
  std::byte* contents = nullptr;
  int64_t writes = 0;                        // By work, and not by the host.
  std::map<int, std::deque<Use>> uses = {};  // The latest of each stream.

  bool Holds(uintptr_t start, size_t length) const {
    return start >= address && start - address < bytes && length <= bytes - (start - address);
  }
  std::byte* At(uintptr_t start) const { return contents + (start - address); }
};

int64_t& BytesOfEachGpu();

// The allocation that holds these bytes. Null for the host's pageable memory; fails for bytes that
// overrun an allocation, and for a device address that is not allocated.
Allocation* Find(uintptr_t address, size_t bytes);
// The same for work, which cannot reach pageable memory.
Allocation& FindForWork(uintptr_t address, size_t bytes);
// The pinned allocation that an address lies in, or null. Any number may be asked about.
Allocation* PinnedAt(uintptr_t address);

// Notes that the running work uses these bytes, and returns where they lie. Fails if they are on
// another GPU, or if another stream uses them too, one of the two writes, and nothing orders them.
// `user` names the work in messages, and must last.
std::byte* Use(uintptr_t address, size_t bytes, Access access, const char* user);

[[noreturn]] void FailRefilled(const char* user);

}  // namespace stand_in

#endif  // ROLLPACK_TESTS_STAND_IN_RUNTIME_MEMORY_H_
