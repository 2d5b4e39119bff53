// The memory that batches lease.
#ifndef ROLLPACK_REPLAY_SLOT_POOL_H_
#define ROLLPACK_REPLAY_SLOT_POOL_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "replay/unpack.h"
#include "rollpack/batch.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// The memory of one batch, and the events that say when each side of it is free.
struct FeedSlot {
  // What a device needs to unpack into the block.
  struct Unpacking {
    Block ticket_on_device;
    const std::byte* mapped_ticket = nullptr;  // Where the device finds the host's.
    Block plan;
    Block plan_on_device;
    UnpackJob job;
    int64_t stored_bytes = 0;
    bool plan_sent = false;  // It goes with the first batch, and stays.
  };
  struct Consumer {
    Stream stream = nullptr;
    std::unique_ptr<Event> consumed;  // The block may be overwritten.
  };

  Route route = Route::kStaged;
  Block block;
  // On the host: the notes, the list of rows, and staged rows. Without `unpacking` it is the block.
  Block ticket;
  std::optional<Unpacking> unpacking = std::nullopt;

  std::shared_ptr<Event> copied = nullptr;  // The ticket may be refilled, and the block read.
  int64_t transfers = 0;
  std::pair<Batch::Time, Batch::Time> gathered = {};
  std::unique_ptr<std::mutex> mutex = std::make_unique<std::mutex>();  // Guards the two below.
  std::vector<Consumer> consumers = {};
  size_t streams = 0;  // How many of the consumers read the present batch.
};

// Grows while callers hold all its slots, and until a few batches can be in flight. Thread-safe.
class SlotPool : public std::enable_shared_from_this<SlotPool> {
 public:
  ~SlotPool();

  // A batch whose ticket may be filled. Waits for the slot's last copy, which bounds the work in
  // flight. `make` is called if a new slot is needed, and leaves out its events.
  absl::StatusOr<Batch> Lease(int64_t rows, absl::FunctionRef<absl::StatusOr<FeedSlot>()> make);

  static FeedSlot& SlotOf(const Batch& batch) { return *batch.slot_; }

 private:
  std::unique_ptr<FeedSlot> TakeFree(int64_t rows);
  void Return(std::unique_ptr<FeedSlot> slot);

  std::mutex mutex_;                            // Guards both below.
  std::deque<std::unique_ptr<FeedSlot>> free_;  // Longest free first.
  int64_t leased_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SLOT_POOL_H_
