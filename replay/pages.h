// Host memory straight from the kernel, at exactly the size asked for.
#ifndef ROLLPACK_REPLAY_PAGES_H_
#define ROLLPACK_REPLAY_PAGES_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "rollpack/device.h"

namespace rollpack {

// Zeroed and page-aligned. Large allocations ask for huge pages, which spare random reads most of
// their TLB misses.
absl::StatusOr<Memory> AllocatePages(int64_t bytes);

// Has the kernel supply new pages now, on several threads if they are many.
void TouchPages(std::byte* start, int64_t bytes);

// Fails, naming `bytes`, if the machine or this process's control group could never hold them.
absl::Status CheckMemoryHolds(double bytes);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_PAGES_H_
