// Takes chosen rows to the device, by one of the three routes.
#ifndef ROLLPACK_REPLAY_FEED_FEED_H_
#define ROLLPACK_REPLAY_FEED_FEED_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/feed/slot_pool.h"
#include "replay/feed/store_mirror.h"
#include "replay/gather/gatherer.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Every route ends in the same unpack kernel, on the feed's own stream. The routes differ in where
// that kernel finds the rows. Only a staged batch for the CPU is gathered straight into its fields.
class Feed {
 public:
  // What batches of one layout share. A buffer has three kinds: samples, samples that stay on
  // the host, and the results of Get.
  struct BatchKind {
    GatherPlan plan;
    std::shared_ptr<Device> host = nullptr;  // If set, the batches go here, not to the device.
    std::shared_ptr<SlotPool> slots = std::make_shared<SlotPool>();
    // What has been sent for all such batches. Send may add to them after it has released the lock.
    mutable std::atomic<int64_t> transfers = 0;
    mutable std::atomic<int64_t> bytes = 0;
  };

  // The rows that one batch is made of.
  struct ChosenRows {
    std::span<const int64_t> slots;  // The gather plan's lists.
    int64_t next_slot;               // Where the next add will write.
    // Whether the rows stay in the store at least until Send returns, as those in delivery do.
    bool stay_in_store = false;
  };

  // `store` is empty, and must outlive the feed.
  static absl::StatusOr<std::unique_ptr<Feed>> Create(const ReplayOptions& options, Store& store);
  // Waits until the device has stopped reading the store.
  ~Feed();

  // Returns a batch whose computed fields may be filled. It needs no lock.
  absl::StatusOr<Batch> Lease(const BatchKind& kind, int64_t windows, const DeviceWait& wait) const;

  // Starts the batch on its way, and counts what was sent in its slot and its kind, even if that
  // fails. `lock` is the buffer's. Send protects the rows under it, and releases it before the host
  // copies a row.
  absl::Status Send(const BatchKind& kind, const Batch& batch, const ChosenRows& rows,
                    std::unique_lock<std::mutex> lock);

  Route RouteFor(const GatherPlan& plan, int64_t windows) const;

 private:
  // Neighbouring slots of the store.
  struct SlotRun {
    int64_t first = 0;
    int64_t count = 0;
  };

  Feed(const ReplayOptions& options, Store& store, OwnedStream stream);

  absl::Status ChooseRoute(const SamplerOptions& sampler);

  // These bring the device what it needs, and point `job` at it. Each returns how many bytes the
  // kernels will read across the link.
  absl::StatusOr<int64_t> SendStaged(const GatherPlan& plan, BatchSlot& slot,
                                     const ChosenRows& rows, std::unique_lock<std::mutex>& lock,
                                     UnpackJob& job);
  absl::StatusOr<int64_t> SendRun(BatchSlot& slot, std::span<const int64_t> slots, SlotRun run,
                                  UnpackJob& job);
  absl::StatusOr<int64_t> SendRowList(BatchSlot& slot, std::span<const int64_t> slots,
                                      UnpackJob& job);
  // Copies the upload block up to byte `end`, leaving out an unpack plan that the device has.
  absl::Status SendUpload(BatchSlot& slot, int64_t end, UnpackJob& job);
  absl::Status Unpack(const BatchSlot& slot, const UnpackJob& job);

  // Protects the rows, copies their list to `slot.row_slots`, releases the lock, and calls `gather`
  // for each stage of the read.
  void GatherUnlocked(const GatherPlan& plan, BatchSlot& slot, const ChosenRows& rows,
                      std::unique_lock<std::mutex>& lock,
                      absl::FunctionRef<void(Gatherer::Positions)> gather);
  void SplitIntoFields(const GatherPlan& plan, const BatchSlot& slot,
                       Gatherer::Positions positions);
  // The run that consists of exactly these slots, or an empty one if there is none.
  SlotRun FindRun(std::span<const int64_t> slots);

  const std::shared_ptr<Device> device_;
  Store& store_;
  const OwnedStream stream_;
  Route route_;                        // kAuto leaves the choice, staged or mapped, to each batch.
  const std::byte* mapped_ = nullptr;  // Where the device finds the store.

  // The buffer's lock guards these.
  std::unique_ptr<StoreMirror> mirror_;
  std::vector<uint8_t> is_in_batch_;

  // These belong to the host read whose turn it is.
  Gatherer gatherer_;
  std::vector<Gatherer::Fetch> fetches_;
  std::array<std::vector<int32_t>, RowGuard::HostRead::kMaxStages> positions_by_stage_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FEED_FEED_H_
