// Counts copies where they are issued, in the device layer.
#ifndef ROLLPACK_REPLAY_DEVICE_COPY_COUNTS_H_
#define ROLLPACK_REPLAY_DEVICE_COPY_COUNTS_H_

#include <cstdint>

namespace rollpack {

struct CopyCounts {
  int64_t copies = 0;
  int64_t bytes = 0;
};

// The copies that the calling thread has issued to any device but the CPU. The counts are per
// thread because threads share devices: a caller that compares them before and after its work sees
// only its own copies.
inline CopyCounts& CopiesOfThisThread() {
  thread_local CopyCounts counts;
  return counts;
}

// Device::Copy calls this for each copy that the device has accepted.
inline void CountCopy(int64_t bytes) {
  ++CopiesOfThisThread().copies;
  CopiesOfThisThread().bytes += bytes;
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_DEVICE_COPY_COUNTS_H_
