// Makes pinned memory safe across a fork.
#ifndef ROLLPACK_REPLAY_CUDA_PINNED_PAGES_H_
#define ROLLPACK_REPLAY_CUDA_PINNED_PAGES_H_

#include <cstdint>

#include "rollpack/device.h"

namespace rollpack {

// Keeps forked children from inheriting `pages`, for as long as the result lives. Without this,
// Linux copies all pinned pages for each child, and the copy-on-write of other OS kernels moves the
// parent off the pages that the GPU reads. `in_child` says what a child finds at that address
// instead.
Memory KeepOutOfForks(const Memory& pages, int64_t bytes, Device::InChild in_child);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_CUDA_PINNED_PAGES_H_
