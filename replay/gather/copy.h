// Copy and prefetch routines for the inner loops that store and gather rows.
#ifndef ROLLPACK_REPLAY_GATHER_COPY_H_
#define ROLLPACK_REPLAY_GATHER_COPY_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace rollpack {

// Copies kPiece to 2 * kPiece bytes as two pieces of a constant size, which may overlap.
template <int64_t kPiece>
struct CopyInTwo {
  int64_t bytes;

  [[gnu::always_inline]] void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, kPiece);
    std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
  }
};

template <int64_t kBytes>
struct CopyExactly {
  [[gnu::always_inline]] void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, kBytes);
  }
};

// Copies more than kPiece bytes, and at most 16 more.
template <int64_t kPiece>
struct CopyWithTail {
  int64_t bytes;

  [[gnu::always_inline]] void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, kPiece);
    std::memcpy(to + bytes - 16, from + bytes - 16, 16);
  }
};

// Calls `use` with a function that copies `bytes` bytes, which must be 1 or more. Most fields are
// so short that a call of memcpy would cost more than the copy.
template <typename Use>
[[gnu::always_inline]] inline void WithCopier(int64_t bytes, Use use) {
  if (bytes == 4) return use(CopyExactly<4>());
  if (bytes == 1) return use(CopyExactly<1>());
  if (bytes == 8) return use(CopyExactly<8>());
  if (bytes < 4) return use(CopyInTwo<2>{bytes});
  if (bytes < 8) return use(CopyInTwo<4>{bytes});
  if (bytes < 16) return use(CopyInTwo<8>{bytes});
  if (bytes == 16) return use(CopyExactly<16>());
  if (bytes <= 32) return use(CopyInTwo<16>{bytes});
  if (bytes <= 64) return use(CopyInTwo<32>{bytes});
  if (bytes <= 80) return use(CopyWithTail<64>{bytes});
  if (bytes <= 128) return use(CopyInTwo<64>{bytes});
  use([bytes](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
}

[[gnu::always_inline]] inline void CopyBytes(std::byte* to, const std::byte* from, int64_t bytes) {
  WithCopier(bytes, [&](auto copy) { copy(to, from); });
}

// Copies 64 bytes or more with non-temporal stores, which neither read the destination nor keep it
// in the cache. Call FinishCopiesPastCache before another thread or a device reads the destination.
#ifdef __SSE2__
inline void CopyPastCache(std::byte* to, const std::byte* from, int64_t bytes) {
  constexpr int64_t kLine = 64;
  int64_t at = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine);
  std::memcpy(to, from, at);
  for (; at + kLine <= bytes; at += kLine) {
    __builtin_prefetch(from + at + 8 * kLine);
    for (int64_t part = at; part < at + kLine; part += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + part)));
    }
  }
  std::memcpy(to + at, from + at, bytes - at);
}
inline void FinishCopiesPastCache() { _mm_sfence(); }
#else
inline void CopyPastCache(std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, bytes);
}
inline void FinishCopiesPastCache() {}
#endif

// A batch of kLargeBatch bytes does not stay in the cache anyway, so its values of kLongValue bytes
// or more are copied with CopyPastCache.
inline constexpr int64_t kLargeBatch = int64_t{8} << 20;
inline constexpr int64_t kLongValue = 1024;

[[gnu::always_inline]] inline void CopyValue(std::byte* to, const std::byte* from, int64_t bytes,
                                             bool past_cache) {
  if (past_cache && bytes >= kLongValue) {
    CopyPastCache(to, from, bytes);
  } else {
    CopyBytes(to, from, bytes);
  }
}

// Prefetches the start of a value that will be read soon. It must be inlined, as the compiler would
// remove a call to a function that only prefetches.
[[gnu::always_inline]] inline void Prefetch(const void* value, int64_t bytes) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kMaxPrefetchBytes = 256;  // The hardware prefetcher fetches the rest.
  const auto* const start = static_cast<const std::byte*>(value);
  const int64_t wanted = bytes < kMaxPrefetchBytes ? bytes : kMaxPrefetchBytes;
  for (int64_t at = 0; at < wanted; at += kLine) __builtin_prefetch(start + at);
  __builtin_prefetch(start + wanted - 1);
  asm volatile("");
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_GATHER_COPY_H_
