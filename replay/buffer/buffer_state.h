// The private state of a ReplayBuffer, and the waits that its methods share.
#ifndef ROLLPACK_REPLAY_BUFFER_BUFFER_STATE_H_
#define ROLLPACK_REPLAY_BUFFER_BUFFER_STATE_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "replay/buffer/rate_limiter.h"
#include "replay/buffer/table.h"
#include "replay/buffer/writer_sequences.h"
#include "replay/device/device_wait.h"
#include "replay/download/download_queue.h"
#include "replay/feed/feed.h"
#include "rollpack/replay/owner_process.h"
#include "rollpack/replay_buffer.h"

namespace rollpack {

inline absl::Status ClosedBuffer() { return absl::OutOfRangeError("the buffer is closed"); }

// The parts of a buffer that can be created only once its fields are known.
struct BufferContents {
  static absl::StatusOr<std::unique_ptr<BufferContents>> Create(const ReplayOptions& options);

  std::unique_ptr<Table> table;
  std::unique_ptr<Feed> feed;
  Feed::BatchKind samples;
  Feed::BatchKind host_samples;  // Used only if the device is a GPU.
  Feed::BatchKind rows;          // For Get.
};

struct ReplayBuffer::State {
  using Lock = std::unique_lock<std::mutex>;

  // These are in forks.cc. A buffer that forks can copy calls the first when it is created.
  void CopyIntoForks();
  ~State();
  static void BeforeFork();
  static void AfterFork(bool in_child);

  // The caller of these methods must hold `mutex`.

  // Waits until the limiter or the queue has room for `rows` more rows, in addition to the rows
  // that are still being downloaded.
  absl::Status AwaitRoom(Lock& lock, int64_t rows, const Deadline& deadline);
  // If a device may still be reading slots that an add of `rows` rows would overwrite, waits for
  // that device read and returns true. The lock is released during the wait, so the caller must
  // then check again for room and for device reads.
  absl::StatusOr<bool> AwaitDeviceRead(Lock& lock, int64_t rows, const DeviceWait& wait);
  // Waits for one device read, and releases the lock meanwhile.
  absl::Status FinishDeviceRead(Lock& lock, const RowGuard::DeviceRead& read,
                                const DeviceWait& wait);
  void Diverge(uint64_t copy_number);
  void StoreRows(const Rows& rows, const StoredColumns& stored, std::span<int64_t> ids);
  // Waits until a sample can be drawn, and returns its size, which is below `size` only for a
  // closed queue's last batch. A user's call passes an empty `stop`, and then a deferred error also
  // ends the wait and is returned. The prefetcher's thread leaves that error for the user.
  absl::StatusOr<int64_t> AwaitSample(Lock& lock, int64_t size, const Deadline& deadline,
                                      const std::stop_token& stop);
  bool CanSample(int64_t size) const;
  void WakeSamplers();
  // Whether the buffer is closed, and no sample will be drawn from it any more.
  bool HasEnded() const;
  bool IsTooSmall() const {
    return owned_contents != nullptr && owned_contents->table->IsTooSmall();
  }
  absl::Status TooSmallError() const;
  // Waits until no save is reading the state, which may then be changed.
  absl::Status AwaitSave(Lock& lock, const Deadline& deadline);
  // Makes a change that must not wait: at once, or else when the running save has ended.
  template <typename Change>
  void ChangeAfterSave(Change change) {
    is_saving ? static_cast<void>(changes_after_save.emplace_back(std::move(change))) : change();
  }
  void EndSave();
  // Subtracts `rows` from `arriving`, whether their download succeeded or failed.
  void EndArrival(int64_t rows);
  // Records an error in values that were downloaded from a device, so that the user's next call
  // returns it. If an error is pending already, that earlier error is kept.
  void DeferError(const absl::Status& error);

  // The caller of these methods must not hold `mutex`.

  // Fails in a forked child that cannot use the buffer. In such a child `mutex` may be locked for
  // ever, by a thread that the fork did not copy.
  absl::Status CheckProcess() const;
  // Takes the lock, unless CheckProcess fails. In that case nothing can change the state.
  Lock LockToRead() { return CheckProcess().ok() ? Lock(mutex) : Lock(); }
  // Takes the lock, but spins briefly before it sleeps. Most adds and draws hold the lock for less
  // time than it takes to wake a thread.
  Lock SpinThenLock();
  // Takes the lock once the earlier downloads and any save have ended.
  absl::StatusOr<Lock> LockToEdit(Timeout timeout);
  // Returns a DeviceWait that also fails when the buffer is closed.
  DeviceWait UntilClosed(Timeout timeout);
  // Returns a DeviceWait that also fails when HasEnded becomes true or `stop` is requested.
  DeviceWait UntilEnded(Timeout timeout, const std::stop_token& stop);
  // Waits until the buffer's fields are known. Fails as a sample of `size` windows would.
  absl::Status AwaitFields(int64_t size, const Deadline& deadline, const std::stop_token& stop);
  // Waits for all downloads of rows and priorities that have started, and then returns and clears
  // the deferred error. With kPoll it does neither.
  absl::Status AwaitDownloads(Timeout timeout);
  // Blocks a sample or a Get while an add is waiting for a device read, so that new device reads
  // cannot starve the add.
  absl::Status YieldToWaitingAdd(const DeviceWait& wait) const;
  void Close();
  absl::Status TakeDeferredError();
  void FinishDelivery(const Batch& batch, bool delivered);

  bool is_for_gpu = false;
  bool is_mapped_from_file = false;
  std::atomic<bool> has_evicted_early = false;
  OwnerProcess owner;
  // Set once, and readable without the lock. Using its table needs the lock, as table.h says.
  std::atomic<const BufferContents*> contents = nullptr;
  std::atomic<int64_t> last_row_download =
      0;  // The number of the latest download that carries rows.
  std::atomic<bool> has_deferred_error = false;
  // YieldToWaitingAdd blocks until this time. An add that waits for a device read keeps moving it a
  // little into the future. So samples stay blocked between the retries of an add with a short
  // timeout, and resume soon after an add gives up.
  using Time = std::chrono::steady_clock::time_point;
  std::atomic<Time> hold_samples_until = Time();

  // The buffer's lock. Guards all members below except `downloads`. A batch's rows are chosen under
  // the lock, but the host gathers them outside it, protected by the store's RowGuard.
  std::mutex mutex;
  ReplayOptions options;
  std::unique_ptr<BufferContents> owned_contents;
  std::optional<RateLimiter> limiter;
  WriterSequences writer_sequences;
  std::condition_variable can_add;
  std::condition_variable can_sample;
  std::multiset<int64_t> waiting_sample_sizes;  // The size of each sample that is waiting.
  int64_t last_sample_size = 0;                 // The size of the latest sample requested.
  // The batches that prefetchers have drawn from a sampler other than a queue, and not handed out.
  std::vector<Batch> prefetched;
  uint64_t forks = 0;
  bool closed = false;
  // A save reads the state without the lock, so that other calls can keep their timeouts.
  bool is_saving = false;
  std::vector<std::function<void()>> changes_after_save;
  absl::Status deferred_error;
  int64_t refused_calls = 0;
  int64_t arriving = 0;

  // Declared last, so that its thread ends before the members that it uses are destroyed.
  DownloadQueue downloads;

 private:
  // The size of the sample that is expected to go next.
  int64_t next_sample_size() const {
    return waiting_sample_sizes.empty() ? last_sample_size : *waiting_sample_sizes.begin();
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_BUFFER_STATE_H_
