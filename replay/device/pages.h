// Host memory that comes straight from the operating system, at exactly the size asked for.
#ifndef ROLLPACK_REPLAY_DEVICE_PAGES_H_
#define ROLLPACK_REPLAY_DEVICE_PAGES_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "rollpack/device.h"

namespace rollpack {

// Returns zeroed, page-aligned memory. Large allocations ask for huge pages, which spare random
// reads most of their TLB misses.
absl::StatusOr<Memory> AllocatePages(int64_t bytes);

// Faults in pages ahead of their use, on several threads if there are many. Their contents do not
// change. Only whole pieces of 32 MiB are touched, and the rest is faulted in on first use.
void TouchPages(std::byte* start, int64_t bytes);

// Fails, with the size in the message, if `bytes` exceeds the machine's memory or the limit of this
// process's control group.
absl::Status CheckMemoryHolds(double bytes);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_DEVICE_PAGES_H_
