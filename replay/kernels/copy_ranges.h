// Copies scattered ranges of the store to the same offsets in its mirror. The kernel's whole body
// is in this header, so that it also compiles for the host.
#ifndef ROLLPACK_REPLAY_KERNELS_COPY_RANGES_H_
#define ROLLPACK_REPLAY_KERNELS_COPY_RANGES_H_

#include <cstddef>
#include <cstdint>

#include "rollpack/replay/host_device.h"

namespace rollpack {

struct ByteRange {
  int64_t begin;
  int64_t end;
};

// All pointers are device addresses. `from` and `to` are aligned to a wide word.
struct CopyRangesJob {
  const ByteRange* ranges = nullptr;
  int64_t count = 0;
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
};

// Copies the share of range `index` that falls to `thread`, out of `threads`. No byte outside the
// range is touched, as the host may be writing such bytes.
ROLLPACK_HOST_DEVICE void CopyRangeShare(const CopyRangesJob& job, int64_t index, int64_t thread,
                                         int64_t threads) {
  const ByteRange range = job.ranges[index];
  const int64_t first_word = range.begin / kWideWordBytes * kWideWordBytes;
  for (int64_t word = first_word + thread * kWideWordBytes; word < range.end;
       word += threads * kWideWordBytes) {
    if (word >= range.begin && word + kWideWordBytes <= range.end) {
      *reinterpret_cast<WideWord*>(job.to + word) =
          *reinterpret_cast<const WideWord*>(job.from + word);
      continue;
    }
    for (int64_t at = word; at < word + kWideWordBytes; ++at) {
      if (at >= range.begin && at < range.end) job.to[at] = job.from[at];
    }
  }
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_KERNELS_COPY_RANGES_H_
