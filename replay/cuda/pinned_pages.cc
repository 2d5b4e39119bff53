#include "replay/cuda/pinned_pages.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>

namespace rollpack {
namespace {

constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;

struct Range {
  int64_t bytes;
  Device::InChild in_child;
  void* copy = MAP_FAILED;  // A copy of the range for the child. It exists only during a fork.
};

std::mutex mutex;  // Guards the ranges, and is held throughout a fork.

// The pinned ranges, by start address. The map is never destroyed, as pinned memory may be freed
// while the process exits.
std::map<std::byte*, Range>& Ranges() {
  static auto& ranges = *new std::map<std::byte*, Range>;
  return ranges;
}

void BeforeFork() {
  mutex.lock();
  for (auto& [start, range] : Ranges()) {
    if (range.in_child != Device::InChild::kCopy) continue;
    range.copy = mmap(nullptr, range.bytes, PROT_READ | PROT_WRITE, kPrivate, -1, 0);
    if (range.copy != MAP_FAILED) std::memcpy(range.copy, start, range.bytes);
  }
}

void AfterForkInParent() {
  for (const auto& [start, range] : Ranges()) {
    if (range.copy != MAP_FAILED) munmap(range.copy, range.bytes);
  }
  mutex.unlock();
}

// Moves each copy to its range's address. A range with no copy is reserved as inaccessible pages,
// so that freeing the range later cannot unmap a newer allocation at that address.
void AfterForkInChild() {
  for (const auto& [start, range] : Ranges()) {
    const bool has_copy =
        range.copy != MAP_FAILED &&
        mremap(range.copy, range.bytes, range.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start;
    if (has_copy) continue;
    [[maybe_unused]] const void* const reserved =
        mmap(start, range.bytes, PROT_NONE, kPrivate | MAP_FIXED | MAP_NORESERVE, -1, 0);
  }
  Ranges().clear();
  mutex.unlock();
}

}  // namespace

Memory KeepOutOfForks(const Memory& pages, int64_t bytes, Device::InChild in_child) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
  const std::lock_guard lock(mutex);
  madvise(pages.get(), bytes, MADV_DONTFORK);
  Ranges().insert({pages.get(), {bytes, in_child}});
  return {pages.get(), [pages, bytes](std::byte* start) {
            const std::lock_guard release_lock(mutex);
            Ranges().erase(start);
            madvise(start, bytes, MADV_DOFORK);
          }};
}

}  // namespace rollpack
