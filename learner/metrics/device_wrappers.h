// Wrappers around a Device. One times its copies; the other caps its memory.
#ifndef ROLLPACK_LEARNER_METRICS_DEVICE_WRAPPERS_H_
#define ROLLPACK_LEARNER_METRICS_DEVICE_WRAPPERS_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "learner/metrics/timeline.h"
#include "rollpack/device.h"

namespace rollpack {

// Returns a device that records its copies and the feed's kernels on `timeline`. The timeline must
// outlive the device.
std::shared_ptr<Device> WithTracing(std::shared_ptr<Device> device, Timeline& timeline);

// Another allocator of the device's memory, in practice LibTorch's. `taken` returns the bytes that
// the allocator holds, and `limit` sets the most that it may hold.
struct OtherAllocator {
  std::function<int64_t()> taken = [] { return 0; };
  std::function<void(int64_t)> limit = [](int64_t /*bytes*/) {};
};
// Returns a device that caps its own allocations plus those of `other` at `bytes`.
std::shared_ptr<Device> WithMemoryLimit(std::shared_ptr<Device> device, int64_t bytes,
                                        OtherAllocator other = {});

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_METRICS_DEVICE_WRAPPERS_H_
