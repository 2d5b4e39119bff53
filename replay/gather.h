// The copying loop under every batch.
#ifndef ROLLPACK_REPLAY_GATHER_H_
#define ROLLPACK_REPLAY_GATHER_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace rollpack {

// Copies `bytes` from `offset` past each source, to consecutive places from `to` on.
void GatherColumn(std::span<const std::byte* const> sources, int64_t offset, int64_t bytes,
                  std::byte* to);

// Asks for the start of a value that will be read soon.
inline void Prefetch(const std::byte* start, int64_t bytes) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kMost = 256;  // From here on, the processor's own prefetcher follows.
  const int64_t wanted = bytes < kMost ? bytes : kMost;
  for (int64_t at = 0; at < wanted; at += kLine) __builtin_prefetch(start + at);
  __builtin_prefetch(start + wanted - 1);
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_GATHER_H_
