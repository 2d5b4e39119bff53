// Copies several arrays into one block. All that the pack kernel does is here, where the host
// compiles it too.
#ifndef ROLLPACK_REPLAY_PACK_H_
#define ROLLPACK_REPLAY_PACK_H_

#include <cstddef>
#include <cstdint>

#include "replay/host_device.h"

namespace rollpack {

// It travels as the kernel's argument, so nothing has to be uploaded first.
struct PackJob {
  static constexpr int32_t kMostCopies = 16;

  // Addresses are the device's. `to` is aligned to a wide word.
  struct Copy {
    const std::byte* from;
    std::byte* to;
    int64_t bytes;
  };

  Copy copies[kMostCopies] = {};
  int32_t count = 0;
};

// The share of one thread among `threads`.
ROLLPACK_HOST_DEVICE void PackShare(const PackJob& job, int64_t thread, int64_t threads) {
  for (int32_t i = 0; i < job.count; ++i) {
    const PackJob::Copy copy = job.copies[i];
    const int64_t words = copy.bytes / kWideWordBytes;
    for (int64_t word = thread; word < words; word += threads) {
      reinterpret_cast<WideWord*>(copy.to)[word] =
          LoadWord<WideWord>(copy.from + word * kWideWordBytes);
    }
    for (int64_t at = words * kWideWordBytes + thread; at < copy.bytes; at += threads) {
      copy.to[at] = copy.from[at];
    }
  }
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_PACK_H_
