// Takes batches to the device by the staged route: fill a pinned block, then copy it once.
#ifndef ROLLPACK_REPLAY_FEED_H_
#define ROLLPACK_REPLAY_FEED_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include <absl/status/statusor.h>

#include "rollpack/batch.h"

namespace rollpack {

// The memory of one batch, and the events that say when each side of it is free.
struct FeedSlot {
  Block host;
  Block device;
  std::unique_ptr<Event> copied;    // The host side may be refilled, and the device side read.
  std::unique_ptr<Event> consumed;  // The device side may be overwritten.
  std::optional<Stream> consumer = std::nullopt;
  int64_t transfers = 0;
};

// A pool of slots that grows only while callers hold them all. Thread-safe.
class Feed : public std::enable_shared_from_this<Feed> {
 public:
  static absl::StatusOr<std::shared_ptr<Feed>> Create(Spec spec, std::shared_ptr<Device> device);
  ~Feed();

  // A batch whose host block may be filled. Waits for the slot's last copy, which bounds
  // the work in flight.
  absl::StatusOr<Batch> Lease(int64_t rows);
  // Starts the filled batch's copy, on the feed's own stream.
  absl::Status Send(const Batch& batch);
  // Hands a sent batch to the stream that will read it.
  static absl::Status Deliver(const Batch& batch, Stream consumer);

  int64_t transfers() const { return transfers_; }

 private:
  Feed(Spec spec, std::shared_ptr<Device> device, OwnedStream stream);
  absl::StatusOr<std::unique_ptr<FeedSlot>> TakeSlot(int64_t rows);
  void Return(std::unique_ptr<FeedSlot> slot);

  const Spec spec_;
  const std::shared_ptr<Device> device_;
  const OwnedStream stream_;
  std::atomic<int64_t> transfers_ = 0;
  std::mutex mutex_;                            // Guards `free_`.
  std::deque<std::unique_ptr<FeedSlot>> free_;  // Longest free first.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FEED_H_
