#include "replay/feed/slot_pool.h"

#include <algorithm>
#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Enough for the caller to read one batch while a second is copied and a third is prepared.
constexpr int64_t kBatchesInFlight = 3;
// The limit on free batch slots of all sizes. A caller may alternate between a few batch sizes, but
// a caller that never repeats a size must not make the pool grow for ever.
constexpr int64_t kMaxOtherSizes = 3 * kBatchesInFlight;
// No free batch slot counts as surplus while all of them together take at most this many bytes.
constexpr int64_t kSpareBytes = 32 << 20;
// The pool forgets its allowance of extra batch slots (`extra_kept_`) after this many leases.
constexpr int64_t kLeasesPerReset = 256;

// A small batch slot counts as 256 KiB, to cover the cost of its pages and events.
int64_t BytesOf(const BatchSlot& slot) {
  return std::max<int64_t>(std::ssize(slot.block.packed()), 256 << 10);
}

int64_t RowsOf(const std::unique_ptr<BatchSlot>& slot) { return slot->block.rows(); }

absl::StatusOr<std::unique_ptr<BatchSlot>> WithEvent(absl::StatusOr<BatchSlot> made) {
  RETURN_IF_ERROR(made.status());
  ASSIGN_OR_RETURN(made->copied, made->block.device()->CreateEvent());
  return std::make_unique<BatchSlot>(*std::move(made));
}

bool IsIdle(const BatchSlot& slot) {
  return slot.copied->Reached() &&
         std::ranges::all_of(slot.consumers, [](const auto& at) { return at.consumed->Reached(); });
}

}  // namespace

const Block& Batch::block() const { return slot_->block; }
const Block& Batch::computed_fields() const { return slot_->upload; }
int64_t Batch::transfers() const { return slot_->sent.copies; }

std::pair<Batch::Time, Batch::Time> Batch::gathered() const { return slot_->gathered; }

absl::Status Batch::UseOn(Stream stream) const {
  BatchSlot& slot = *slot_;
  Device& device = *slot.block.device();
  const std::lock_guard lock(*slot.mutex);
  // CUDA's per-thread stream has the same handle on every thread, and any thread may drop the
  // batch. So the default stream is recorded as the consumer instead: its work runs after all
  // earlier work of the per-thread streams.
  const bool is_per_thread = device.IsPerThread(stream);
  const Stream reader = is_per_thread ? nullptr : stream;
  const auto readers = std::span(slot.consumers).first(slot.active_consumers);
  const bool is_known = std::ranges::count(readers, reader, &BatchSlot::Consumer::stream) > 0;
  if (is_per_thread) RETURN_IF_ERROR(slot.copied->Precede(stream));
  if (is_known) return absl::OkStatus();
  if (slot.active_consumers == slot.consumers.size()) {
    ASSIGN_OR_RETURN(std::unique_ptr<Event> consumed, device.CreateEvent());
    slot.consumers.push_back({reader, std::move(consumed)});
  }
  RETURN_IF_ERROR(slot.copied->Precede(reader));
  slot.consumers[slot.active_consumers++].stream = reader;
  return absl::OkStatus();
}

SlotPool::~SlotPool() {
  for (std::unique_ptr<BatchSlot>& slot : free_) reaper_.Free(std::move(slot));
}

int64_t SlotPool::CountFree(int64_t rows) const { return std::ranges::count(free_, rows, RowsOf); }

std::unique_ptr<BatchSlot> SlotPool::Remove(const Slots::iterator& slot) {
  std::unique_ptr<BatchSlot> removed = std::move(*slot);
  free_.erase(slot);
  free_bytes_ -= BytesOf(*removed);
  return removed;
}

SlotPool::Slots::iterator SlotPool::FindSurplus() {
  if (free_bytes_ <= kSpareBytes) return free_.end();
  if (std::ssize(free_) > kMaxOtherSizes + extra_kept_) return free_.begin();
  return std::ranges::find_if(free_, [&](const auto& slot) {
    return CountFree(RowsOf(slot)) > kBatchesInFlight + extra_kept_;
  });
}

absl::StatusOr<std::unique_ptr<BatchSlot>> SlotPool::TakeFree(int64_t rows,
                                                              const DeviceWait& wait) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(free_, rows, RowsOf);
  const bool fits = found != free_.end();
  if (fits ? CountFree(rows) + slots_on_lease_ < kBatchesInFlight && !IsIdle(**found)
           : std::ssize(free_) < kMaxOtherSizes) {
    return nullptr;
  }
  // Take a batch slot of the right size, or else the oldest one of another size. The latter is
  // freed to make way for a new slot, once the device has finished with it.
  std::unique_ptr<BatchSlot> slot = Remove(fits ? found : free_.begin());
  lock.unlock();
  absl::Status waited = wait.Until(*slot->copied);
  for (size_t i = 0; !fits && waited.ok() && i < slot->consumers.size(); ++i) {
    waited = wait.Until(*slot->consumers[i].consumed);
  }
  if (waited.ok() && !fits) reaper_.Free(std::exchange(slot, nullptr));
  if (waited.ok()) return slot;
  lock.lock();
  free_bytes_ += BytesOf(*slot);
  free_.push_front(std::move(slot));
  return waited;
}

absl::StatusOr<std::unique_ptr<BatchSlot>> SlotPool::Make(
    const DeviceWait& wait, absl::FunctionRef<absl::StatusOr<BatchSlot>()> make) {
  if (absl::StatusOr<BatchSlot> made = make(); !absl::IsResourceExhausted(made.status())) {
    return WithEvent(std::move(made));
  }
  {
    // Out of memory: release all free batch slots, whatever their size, and try once more.
    const std::lock_guard lock(mutex_);
    while (!free_.empty()) reaper_.Free(Remove(free_.begin()));
  }
  RETURN_IF_ERROR(reaper_.AwaitAll(wait));
  return WithEvent(make());
}

absl::StatusOr<Batch> SlotPool::Lease(int64_t rows, const DeviceWait& wait,
                                      absl::FunctionRef<absl::StatusOr<BatchSlot>()> make) {
  ASSIGN_OR_RETURN(std::unique_ptr<BatchSlot> slot, TakeFree(rows, wait));
  const bool is_new = slot == nullptr;
  if (is_new) {
    ASSIGN_OR_RETURN(slot, Make(wait, make));
  }
  const std::lock_guard lock(mutex_);
  ++slots_on_lease_;
  if (is_new && extra_kept_ < surplus_freed_) ++extra_kept_;
  if (++total_leases_ % kLeasesPerReset == 0) surplus_freed_ = extra_kept_ = 0;
  return Batch(
      std::shared_ptr<BatchSlot>(slot.release(), [pool = shared_from_this()](BatchSlot* at) {
        pool->Return(std::unique_ptr<BatchSlot>(at));
      }));
}

void SlotPool::Return(std::unique_ptr<BatchSlot> slot) {
  bool recorded = true;
  for (; slot->active_consumers > 0; --slot->active_consumers) {
    const BatchSlot::Consumer& consumer = slot->consumers[slot->active_consumers - 1];
    recorded = consumer.consumed->Record(consumer.stream).ok() && recorded;
  }
  // Without its events there is no telling when the batch slot could be reused.
  if (!recorded) reaper_.Free(std::exchange(slot, nullptr));
  const std::lock_guard lock(mutex_);
  --slots_on_lease_;
  if (!recorded) return;
  free_bytes_ += BytesOf(*slot);
  free_.push_back(std::move(slot));
  for (auto surplus = FindSurplus(); surplus != free_.end(); surplus = FindSurplus()) {
    reaper_.Free(Remove(surplus));
    ++surplus_freed_;
  }
}

}  // namespace rollpack
