// Batch slots, which hold the memory of batches, and the pool that reuses them.
#ifndef ROLLPACK_REPLAY_FEED_SLOT_POOL_H_
#define ROLLPACK_REPLAY_FEED_SLOT_POOL_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "replay/device/copy_counts.h"
#include "replay/device/device_wait.h"
#include "replay/feed/slot_reaper.h"
#include "replay/kernels/unpack.h"
#include "rollpack/batch.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// The memory of one batch, and the events that say when that memory may be reused. A batch slot is
// unrelated to a row's slot in the store.
struct BatchSlot {
  // What the unpack kernel needs in order to fill `block`.
  struct Unpacking {
    Block upload_on_device;
    const std::byte* mapped_upload = nullptr;  // The device's address for the host's `upload`.
    UnpackJob job;
    int64_t stored_bytes = 0;
    // Whether the device has the unpack plan. The slot's first batch sends the plan, and later
    // batches reuse it.
    bool plan_sent = false;
  };
  // On the resident route, a list of the store's byte ranges that the mirror lacks.
  struct RangeList {
    Block host;
    Block on_device;
  };
  struct Consumer {
    Stream stream = nullptr;
    std::unique_ptr<Event> consumed;  // Reached when `stream` has finished reading `block`.
  };

  Route route = Route::kStaged;
  Block block;
  // The pinned block that is copied to the device (see upload_block.h). The computed fields are
  // written here. If `unpacking` is empty, `upload` and `block` are the same memory.
  Block upload;
  std::optional<Unpacking> unpacking = std::nullopt;
  std::vector<RangeList> range_lists = {};  // Only the last list is in use.

  // Reached when the batch is on the device: `block` may be read, and `upload` may be refilled.
  std::shared_ptr<Event> copied = nullptr;
  // What was sent for the current batch, including the bytes that kernels read across the link.
  CopyCounts sent = {};
  std::pair<Batch::Time, Batch::Time> gathered = {};
  // The store slots of the current batch's rows, while the host gathers them outside the lock.
  std::vector<int64_t> row_slots = {};
  // Whether the current batch is from a queue, and so needs a call of Table::FinishDelivery.
  bool in_delivery = false;
  // Whether the buffer lists the current batch among those that a prefetcher holds.
  bool is_prefetched = false;
  // Guards `consumers` and `active_consumers`.
  std::unique_ptr<std::mutex> mutex = std::make_unique<std::mutex>();
  std::vector<Consumer> consumers = {};
  size_t active_consumers = 0;  // The first this many consumers read the current batch.
};

// Leases batch slots, and takes each back when its Batch is dropped. The pool grows while callers
// hold all its slots, and until a few batches can be in flight. It shrinks again when callers drop
// their batches. Thread-safe.
class SlotPool : public std::enable_shared_from_this<SlotPool> {
 public:
  ~SlotPool();

  // Returns a batch whose upload block may be filled. Waits for the batch slot's previous copy,
  // which bounds the work in flight. If a new slot is needed, `make` allocates its memory and the
  // pool adds its events.
  absl::StatusOr<Batch> Lease(int64_t rows, const DeviceWait& wait,
                              absl::FunctionRef<absl::StatusOr<BatchSlot>()> make);

  // Held during a fork, so that the child's copy of the pool is whole.
  std::mutex& mutex() { return mutex_; }

  static BatchSlot& SlotOf(const Batch& batch) { return *batch.slot_; }

 private:
  using Slots = std::deque<std::unique_ptr<BatchSlot>>;

  // Takes a free batch slot of `rows` rows. Returns null if a new slot should be made.
  absl::StatusOr<std::unique_ptr<BatchSlot>> TakeFree(int64_t rows, const DeviceWait& wait);
  absl::StatusOr<std::unique_ptr<BatchSlot>> Make(
      const DeviceWait& wait, absl::FunctionRef<absl::StatusOr<BatchSlot>()> make);
  void Return(std::unique_ptr<BatchSlot> slot);

  // The caller of these methods must hold `mutex_`.
  std::unique_ptr<BatchSlot> Remove(const Slots::iterator& slot);
  Slots::iterator FindSurplus();
  int64_t CountFree(int64_t rows) const;

  SlotReaper reaper_;
  std::mutex mutex_;  // Guards all below.
  Slots free_;        // The slot that has been free longest comes first.
  int64_t free_bytes_ = 0;
  int64_t slots_on_lease_ = 0;
  int64_t total_leases_ = 0;
  // A caller that repeatedly holds many batches would pay for new memory each time. So whenever a
  // batch slot is allocated after a surplus slot was freed, the pool keeps one extra for a while.
  int64_t surplus_freed_ = 0;
  int64_t extra_kept_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FEED_SLOT_POOL_H_
