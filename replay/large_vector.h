// Arrays with an entry for each row, which are read at random.
#ifndef ROLLPACK_REPLAY_LARGE_VECTOR_H_
#define ROLLPACK_REPLAY_LARGE_VECTOR_H_

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <vector>

namespace rollpack {

// Aligns to a cache line, and puts large arrays on huge pages.
template <typename T>
struct LargeAllocator {
  using value_type = T;
  static constexpr size_t kHugePage = size_t{2} << 20;

  LargeAllocator() = default;
  template <typename Other>
  explicit LargeAllocator(const LargeAllocator<Other>& /*other*/) {}
  bool operator==(const LargeAllocator&) const = default;

  static std::align_val_t Alignment(size_t count) {
    return std::align_val_t{count * sizeof(T) < kHugePage ? 64 : kHugePage};
  }

  T* allocate(size_t count) {
    void* start = ::operator new(count * sizeof(T), Alignment(count));
    if (count * sizeof(T) >= kHugePage) madvise(start, count * sizeof(T), MADV_HUGEPAGE);
    return static_cast<T*>(start);
  }
  void deallocate(T* start, size_t count) { ::operator delete(start, Alignment(count)); }
};

template <typename T>
using LargeVector = std::vector<T, LargeAllocator<T>>;

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_LARGE_VECTOR_H_
