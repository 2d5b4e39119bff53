// A vector for large arrays that are read at random, such as those with an entry for each row.
#ifndef ROLLPACK_REPLAY_STORE_LARGE_VECTOR_H_
#define ROLLPACK_REPLAY_STORE_LARGE_VECTOR_H_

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

// Resizes a vector whose values are not needed. If one huge call has left it far too large, its
// memory is given back.
template <typename T>
void ResizeScratch(std::vector<T>& scratch, size_t size) {
  constexpr size_t kAlwaysKept = (size_t{32} << 20) / sizeof(T);
  if (scratch.capacity() > kAlwaysKept + 4 * size) scratch = std::vector<T>();
  scratch.resize(size);
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_LARGE_VECTOR_H_
