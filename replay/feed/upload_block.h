// The layout of BatchSlot::upload, the pinned block that carries a batch's description to a device.
#ifndef ROLLPACK_REPLAY_FEED_UPLOAD_BLOCK_H_
#define ROLLPACK_REPLAY_FEED_UPLOAD_BLOCK_H_

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "replay/feed/slot_pool.h"
#include "replay/store/store.h"
#include "replay/windows/gather_plan.h"

namespace rollpack {

// An upload block has these fields, in this order:
//   the unpack kernel's plan, which only a slot's first batch needs to send;
//   the gather plan's computed fields;
//   the list of rows, as positions in the memory where the kernel will find the rows;
//   on the staged route, the rows themselves.
namespace upload_block {

inline constexpr size_t kFirstComputedField = 1;
inline constexpr const char* kRowList = "@list";
inline constexpr const char* kStagedRows = "@staged";

}  // namespace upload_block

// Allocates a batch slot for `windows` windows on `route`. The slot pool adds the events.
absl::StatusOr<BatchSlot> CreateBatchSlot(const std::shared_ptr<Device>& device, const Store& store,
                                          const GatherPlan& plan, Route route, int64_t windows);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FEED_UPLOAD_BLOCK_H_
