#include "replay/buffer/buffer_state.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

absl::Status BeingSaved() { return absl::DeadlineExceededError("the buffer is being saved"); }

}  // namespace

absl::Status ReplayBuffer::State::AwaitRoom(Lock& lock, int64_t rows, const Deadline& deadline) {
  Table& table = *owned_contents->table;
  absl::Status error;
  const bool in_time = deadline.Wait(can_add, lock, [&] {
    if (closed) error = ClosedBuffer();
    if (closed) return true;
    if (is_saving) return false;
    if (rows == 0) return true;
    if (limiter) {
      error = limiter->ExpectInsert(table.counts(), rows);
      return !error.ok() || limiter->CanInsert(table.counts(), arriving, rows);
    }
    // Rows that are still being downloaded may complete windows, so no stalled row is dropped until
    // they have been stored.
    if (arriving > 0) return table.HasRoom(arriving + rows);
    const Eviction::Room room = table.MakeRoom(rows, next_sample_size());
    if (room == Eviction::Room::kNever && !waiting_sample_sizes.empty()) {
      error =
          Invalid("a queue of capacity ", options.capacity, " cannot take ", rows,
                  " rows while it fills a batch of ", next_sample_size(), "; raise the capacity");
    }
    return !error.ok() || room == Eviction::Room::kNow;
  });
  if (in_time) return error;
  if (is_saving) return BeingSaved();
  return absl::DeadlineExceededError(limiter ? "the limiter waits for more samples"
                                             : "the queue stayed full");
}

absl::StatusOr<bool> ReplayBuffer::State::AwaitDeviceRead(Lock& lock, int64_t rows,
                                                          const DeviceWait& wait) {
  const std::optional<RowGuard::DeviceRead> read = owned_contents->table->DeviceReadInTheWay(rows);
  if (!read) return false;
  RETURN_IF_ERROR(FinishDeviceRead(lock, *read, wait));
  return true;
}

absl::Status ReplayBuffer::State::FinishDeviceRead(Lock& lock, const RowGuard::DeviceRead& read,
                                                   const DeviceWait& wait) {
  constexpr std::chrono::milliseconds kHoldTime(100);
  if (const std::shared_ptr<Event> done = read.done.lock(); done && !done->Reached()) {
    lock.unlock();
    const absl::Status waited = wait.Until([&](DeviceWait::Seconds slice) {
      hold_samples_until = Time::clock::now() + kHoldTime;
      // A failed device reads nothing more, so the wait ends. The next sample reports the error.
      return done->WaitFor(slice).value_or(true);
    });
    lock.lock();
    RETURN_IF_ERROR(waited);
  }
  owned_contents->table->store().guard().FinishDeviceRead(read);
  return absl::OkStatus();
}

void ReplayBuffer::State::Diverge(uint64_t copy_number) {
  Random seed = {options.seed};
  seed.Diverge(copy_number);
  options.seed = seed.state;
  if (owned_contents != nullptr) owned_contents->table->Diverge(copy_number);
}

absl::Status ReplayBuffer::State::YieldToWaitingAdd(const DeviceWait& wait) const {
  if (hold_samples_until.load() == Time()) return absl::OkStatus();
  return wait.Until([&](DeviceWait::Seconds /*slice*/) {
    if (Time::clock::now() >= hold_samples_until.load()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    return false;
  });
}

void ReplayBuffer::State::StoreRows(const Rows& rows, const StoredColumns& stored,
                                    std::span<int64_t> ids) {
  owned_contents->table->Add(rows, stored, ids);
  if (owned_contents->table->counts().evicted_early > 0) has_evicted_early = true;
  hold_samples_until.store(Time(), std::memory_order_relaxed);
  WakeSamplers();
  // Evictions can take the buffer back below the limiter's `min_size`, which unblocks waiting adds.
  if (limiter) can_add.notify_all();
}

bool ReplayBuffer::State::CanSample(int64_t size) const {
  return owned_contents != nullptr && owned_contents->table->sampler().CanDraw(size) &&
         (!limiter || limiter->CanSample(owned_contents->table->counts(), size));
}

void ReplayBuffer::State::WakeSamplers() {
  if (!waiting_sample_sizes.empty() && (CanSample(next_sample_size()) || IsTooSmall()))
    can_sample.notify_all();
}

absl::StatusOr<int64_t> ReplayBuffer::State::AwaitSample(Lock& lock, int64_t size,
                                                         const Deadline& deadline,
                                                         const std::stop_token& stop) {
  if (limiter) RETURN_IF_ERROR(limiter->ExpectSample(size));
  last_sample_size = size;
  const auto must_report_error = [&] { return has_deferred_error && !stop.stop_possible(); };
  const auto no_more_rows = [&] { return closed && (arriving == 0 || HasEnded()); };
  const auto done = [&] {
    return stop.stop_requested() || must_report_error() ||
           (!is_saving && (no_more_rows() || CanSample(size) || IsTooSmall()));
  };
  if (!done()) {
    waiting_sample_sizes.insert(size);
    can_add.notify_all();  // A full queue may now drop stalled rows.
    deadline.Wait(can_sample, lock, done);
    waiting_sample_sizes.extract(size);
  }
  if (must_report_error()) {
    has_deferred_error = false;
    return deferred_error;
  }
  const int64_t ready =
      owned_contents == nullptr ? 0 : owned_contents->table->counts().windows_ready;
  if (stop.stop_requested() || HasEnded()) return ClosedBuffer();
  if (is_saving) return BeingSaved();
  if (no_more_rows()) return std::min(size, ready);
  if (CanSample(size)) return size;
  if (IsTooSmall()) return TooSmallError();
  const char* why = "";
  if (ready > 0 && owned_contents->table->sampler().CanDraw(size)) {
    why = ", but the limiter waits for more rows";
  } else if (ready > 0 && owned_contents->table->sampler().has_priorities()) {
    why = ", but all their priorities are 0";
  }
  return absl::DeadlineExceededError(
      absl::StrCat("no batch of ", size, " came in time; ", ready, " are ready", why));
}

absl::Status ReplayBuffer::State::TooSmallError() const {
  return Invalid("capacity ", options.capacity, ": rows are evicted before their window is ",
                 "complete; it must exceed the number of streams times the window's length");
}

bool ReplayBuffer::State::HasEnded() const {
  return closed && (owned_contents == nullptr ||
                    !owned_contents->table->sampler().HasWindowsAfterClose(arriving));
}

absl::Status ReplayBuffer::State::AwaitSave(Lock& lock, const Deadline& deadline) {
  return deadline.Wait(can_add, lock, [&] { return !is_saving; }) ? absl::OkStatus() : BeingSaved();
}

void ReplayBuffer::State::EndSave() {
  is_saving = false;
  for (const std::function<void()>& change : std::exchange(changes_after_save, {})) change();
  can_add.notify_all();
  can_sample.notify_all();
}

void ReplayBuffer::State::EndArrival(int64_t rows) {
  arriving -= rows;
  can_add.notify_all();
  if (closed) can_sample.notify_all();
}

void ReplayBuffer::State::DeferError(const absl::Status& error) {
  ++refused_calls;
  if (!has_deferred_error) deferred_error = error;
  has_deferred_error = true;
  can_sample.notify_all();
}

absl::Status ReplayBuffer::State::CheckProcess() const {
  if (is_for_gpu) {
    RETURN_IF_ERROR(owner.Check(
        "a buffer for a GPU cannot be used in a forked process; serve it with a Server, and "
        "connect a Client there"));
  }
  if (is_mapped_from_file) {
    RETURN_IF_ERROR(owner.Check(
        "a buffer with a path cannot be used in a forked process, which would share its file; "
        "serve it with a Server, and connect a Client there"));
  }
  if (!downloads.lost_downloads()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was forked while values from a GPU were on their way to the buffer; call "
      "flush before forking");
}

ReplayBuffer::State::Lock ReplayBuffer::State::SpinThenLock() {
  constexpr std::chrono::microseconds kMaxSpin(60);
  Lock lock(mutex, std::try_to_lock);
  if (lock.owns_lock()) return lock;
  for (const Time end = Time::clock::now() + kMaxSpin; Time::clock::now() < end;) {
    if (lock.try_lock()) return lock;
  }
  lock.lock();
  return lock;
}

DeviceWait ReplayBuffer::State::UntilEnded(Timeout timeout, const std::stop_token& stop) {
  return DeviceWait(Deadline(timeout), [this, &stop] {
    const std::lock_guard lock(mutex);
    return stop.stop_requested() || HasEnded() ? ClosedBuffer() : absl::OkStatus();
  });
}

absl::Status ReplayBuffer::State::AwaitFields(int64_t size, const Deadline& deadline,
                                              const std::stop_token& stop) {
  if (contents != nullptr) return absl::OkStatus();
  Lock lock(mutex);
  deadline.Wait(can_sample, lock,
                [&] { return owned_contents != nullptr || closed || stop.stop_requested(); });
  // AwaitSample supplies the error that says why no batch came. It may instead succeed, if the
  // fields are set while it has released the lock.
  return owned_contents != nullptr ? absl::OkStatus()
                                   : AwaitSample(lock, size, deadline, stop).status();
}

DeviceWait ReplayBuffer::State::UntilClosed(Timeout timeout) {
  return DeviceWait(Deadline(timeout), [this] {
    const std::lock_guard lock(mutex);
    return closed ? ClosedBuffer() : absl::OkStatus();
  });
}

absl::Status ReplayBuffer::State::AwaitDownloads(Timeout timeout) {
  RETURN_IF_ERROR(CheckProcess());
  if (timeout == kPoll) return absl::OkStatus();
  RETURN_IF_ERROR(downloads.Await(downloads.started(), DeviceWait(Deadline(timeout))));
  return TakeDeferredError();
}

void ReplayBuffer::State::Close() {
  const std::lock_guard lock(mutex);
  closed = true;
  can_add.notify_all();
  can_sample.notify_all();
}

absl::Status ReplayBuffer::State::TakeDeferredError() {
  if (!has_deferred_error) return absl::OkStatus();
  const std::lock_guard lock(mutex);
  return has_deferred_error.exchange(false) ? deferred_error : absl::OkStatus();
}

void ReplayBuffer::State::FinishDelivery(const Batch& batch, bool delivered) {
  const BatchSlot& slot = SlotPool::SlotOf(batch);
  if (!(slot.in_delivery || slot.is_prefetched) || !CheckProcess().ok()) return;
  const std::lock_guard lock(mutex);
  if (slot.is_prefetched) {
    return ChangeAfterSave([this, delivered, batch, &slot] {
      std::erase_if(prefetched, [&](const Batch& one) { return &SlotPool::SlotOf(one) == &slot; });
      if (!delivered) owned_contents->table->TakeBack(batch);
    });
  }
  // Nothing is copied, because a batch may be put back for lack of memory.
  ChangeAfterSave([this, delivered, batch] {
    owned_contents->table->FinishDelivery(batch.ids(), delivered);
    can_add.notify_all();
    WakeSamplers();
  });
}

}  // namespace rollpack
