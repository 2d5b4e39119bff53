// Copies several arrays into one allocation. The pack kernel's whole body is in this header, so
// that it also compiles for the host.
#ifndef ROLLPACK_REPLAY_KERNELS_PACK_H_
#define ROLLPACK_REPLAY_KERNELS_PACK_H_

#include <cstddef>
#include <cstdint>

#include "rollpack/replay/host_device.h"

namespace rollpack {

// The job is passed as the kernel's argument, so nothing has to be uploaded before the launch.
struct PackJob {
  static constexpr int32_t kMaxCopies = 16;

  // Both pointers are device addresses. `to` is aligned to a wide word.
  struct Copy {
    const std::byte* from;
    std::byte* to;
    int64_t bytes;
  };

  Copy copies[kMaxCopies] = {};
  int32_t count = 0;
};

// Copies the share of the job that falls to `thread`, out of `threads`.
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

#endif  // ROLLPACK_REPLAY_KERNELS_PACK_H_
