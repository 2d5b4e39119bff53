// Devices that do what another does, and keep an eye on it.
#ifndef ROLLPACK_LEARNER_DEVICES_H_
#define ROLLPACK_LEARNER_DEVICES_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "learner/timeline.h"
#include "rollpack/device.h"

namespace rollpack {

// Puts its copies and unpack kernels on a timeline, which must outlive it.
std::shared_ptr<Device> Traced(std::shared_ptr<Device> device, Timeline& timeline);

// The other user of a device's memory, which is LibTorch.
struct OtherAllocator {
  std::function<int64_t()> taken;
  std::function<void(int64_t)> limit;
};
// Keeps its own allocations and the other's to `bytes` together.
std::shared_ptr<Device> Capped(std::shared_ptr<Device> device, int64_t bytes, OtherAllocator other);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_DEVICES_H_
