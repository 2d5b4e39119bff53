// Takes chosen rows to the device, by one of the three routes.
#ifndef ROLLPACK_REPLAY_FEED_H_
#define ROLLPACK_REPLAY_FEED_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/gatherer.h"
#include "replay/recipe.h"
#include "replay/slot_pool.h"
#include "replay/store.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Every route ends in the same unpack kernel, on the feed's own stream, and they differ in where it
// finds the rows. Only a staged batch for the CPU is gathered straight into its fields.
//
// Any thread may Lease. All else needs the lock that guards the store.
class Feed {
 public:
  // One kind of batch.
  struct Kind {
    Recipe recipe;
    std::shared_ptr<SlotPool> slots = std::make_shared<SlotPool>();
  };

  // `store` is empty, and must outlive the feed.
  static absl::StatusOr<std::unique_ptr<Feed>> Create(const ReplayOptions& options, Store& store);
  // Waits until the device has stopped reading the store.
  ~Feed();

  Route RouteFor(const Recipe& recipe, int64_t windows) const;

  // A batch whose notes may be filled.
  absl::StatusOr<Batch> Lease(const Kind& kind, int64_t windows) const;
  // Starts the batch on its way. `slots` are as the recipe orders them. Returns how many bytes
  // cross to the device for it.
  absl::StatusOr<int64_t> Send(const Kind& kind, const Batch& batch,
                               std::span<const int64_t> slots);
  // Call after rows were written. A mirror gets them once there are enough for a long copy.
  void Stored();

 private:
  Feed(const ReplayOptions& options, Store& store, OwnedStream stream);
  absl::Status PlaceStore(bool is_queue);
  absl::StatusOr<FeedSlot> MakeSlot(const Recipe& recipe, int64_t windows) const;
  absl::StatusOr<FeedSlot::Unpacking> PrepareUnpacking(const Recipe& recipe, const Block& block,
                                                       const Block& ticket) const;
  void SplitOnHost(const Recipe& recipe, const Block& to, std::span<const int64_t> slots);
  // Each brings the device what it needs, completes the job, and returns the bytes that cross.
  absl::StatusOr<int64_t> Stage(const Recipe& recipe, FeedSlot& slot,
                                std::span<const int64_t> slots, UnpackJob& job);
  absl::StatusOr<int64_t> PointAtStore(FeedSlot& slot, std::span<const int64_t> slots,
                                       UnpackJob& job);
  void Protect(const FeedSlot& slot);
  absl::Status UpdateMirror();

  const std::shared_ptr<Device> device_;
  Store& store_;
  const OwnedStream stream_;
  Route route_;                        // kAuto leaves it to each batch: staged or mapped.
  const std::byte* mapped_ = nullptr;  // Where the device finds the store.
  Memory mirror_;
  Gatherer gatherer_;
  std::vector<Gatherer::Fetch> fetches_;  // Scratch.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FEED_H_
