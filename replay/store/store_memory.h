// Where a store's bytes live.
#ifndef ROLLPACK_REPLAY_STORE_STORE_MEMORY_H_
#define ROLLPACK_REPLAY_STORE_STORE_MEMORY_H_

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/device.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Supplies the one allocation that holds all of a store's rows and frames.
class StoreMemory {
 public:
  // The kind of memory that `options` ask for. A new kind is chosen here.
  static std::unique_ptr<StoreMemory> For(const ReplayOptions& options);

  virtual ~StoreMemory() = default;

  // Fails, with the size needed, if there could never be room for a full store. `store_bytes` is
  // the size that Allocate will be asked for. `index_bytes` is what the ring, the windows and the
  // sampler need beside it, in ordinary memory.
  virtual absl::Status CheckFits(double store_bytes, double index_bytes) const = 0;

  // Whether the buffer's device can read the memory.
  virtual bool is_pinned() const { return true; }
  // Returns zeroed, page-aligned memory.
  virtual absl::StatusOr<Memory> Allocate(int64_t bytes) const = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_STORE_MEMORY_H_
