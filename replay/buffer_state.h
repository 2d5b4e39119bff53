// What a ReplayBuffer holds, and the waits that its calls share.
#ifndef ROLLPACK_REPLAY_BUFFER_STATE_H_
#define ROLLPACK_REPLAY_BUFFER_STATE_H_

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "replay/deadline.h"
#include "replay/feed.h"
#include "replay/inbox.h"
#include "replay/rate_limiter.h"
#include "replay/receipts.h"
#include "replay/table.h"
#include "rollpack/replay_buffer.h"

namespace rollpack {

inline absl::Status ClosedBuffer() { return absl::OutOfRangeError("the buffer is closed"); }

// What exists once the fields are known.
struct BufferContents {
  static absl::StatusOr<std::unique_ptr<BufferContents>> Create(const ReplayOptions& options);

  std::unique_ptr<Table> table;
  std::unique_ptr<Feed> feed;
  Feed::Kind samples;
  Feed::Kind rows;  // For Get.
};

struct ReplayBuffer::State {
  using Lock = std::unique_lock<std::mutex>;

  // These need the lock.

  // Waits until an add of so many rows may go ahead, beside those that are arriving.
  absl::Status AwaitRoom(Lock& lock, int64_t rows, Timeout timeout);
  void Store(const Rows& rows, const StoredColumns& stored, std::span<int64_t> ids);
  // Waits until a sample can be drawn, and returns its size. With no `stop`, the caller is the
  // user, and a refusal ends the wait too.
  absl::StatusOr<int64_t> AwaitSample(Lock& lock, int64_t size, const Deadline& deadline,
                                      const std::stop_token& stop);
  void WakeSamplers();
  // Rows are no longer on their way, whether or not they are now stored.
  void EndArrival(int64_t rows);
  // Keeps the error of values from a device for the next call.
  void Refuse(const absl::Status& error);

  // These take it.

  absl::Status TakeRefusal();
  void Settle(const Batch& batch, bool delivered);

  bool is_queue = false;
  std::atomic<const BufferContents*> contents = nullptr;  // Set once. Its table needs the lock.
  std::atomic<int64_t> last_add = 0;                      // The latest parcel of rows in the inbox.
  std::atomic<bool> has_refusal = false;

  std::mutex mutex;  // Guards all below but the inbox.
  ReplayOptions options;
  std::unique_ptr<BufferContents> owned;
  std::optional<RateLimiter> limiter;
  Receipts receipts;
  std::condition_variable can_add;
  std::condition_variable can_sample;
  std::multiset<int64_t> waiting_sizes;  // Of the samples that wait now.
  int64_t last_size = 0;                 // Of the latest sample that was asked for.
  bool closed = false;
  absl::Status refusal;
  int64_t refused_calls = 0;
  int64_t arriving = 0;
  int64_t batch_transfers = 0;
  int64_t batch_bytes = 0;

  Inbox inbox;  // Last, as its thread uses the rest.

 private:
  // The size of the sample that is expected to go next.
  int64_t wanted() const { return waiting_sizes.empty() ? last_size : *waiting_sizes.begin(); }
  bool CanSample(int64_t size) const;
  // Whether a whole buffer's worth of rows has been evicted with no window ever complete.
  bool IsTooSmall() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_STATE_H_
