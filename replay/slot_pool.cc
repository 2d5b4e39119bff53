#include "replay/slot_pool.h"

#include <algorithm>
#include <utility>

#include "schema/status.h"

namespace rollpack {
namespace {

// One batch is read, one is copied and one is prepared.
constexpr int64_t kInFlight = 3;
// A caller may alternate between a few batch sizes; one that never repeats a size must not leak.
constexpr int64_t kMostMisfits = 3 * kInFlight;

bool IsIdle(const FeedSlot& slot) {
  return slot.copied->Reached() &&
         std::ranges::all_of(slot.consumers, [](const auto& at) { return at.consumed->Reached(); });
}

// Frees a slot once the device has finished with both of its sides.
void Retire(std::unique_ptr<FeedSlot> slot) {
  slot->copied->Wait().IgnoreError();
  for (const FeedSlot::Consumer& consumer : slot->consumers) {
    consumer.consumed->Wait().IgnoreError();
  }
}

}  // namespace

const Block& Batch::block() const { return slot_->block; }
const Block& Batch::notes() const { return slot_->ticket; }
int64_t Batch::transfers() const { return slot_->transfers; }

std::pair<Batch::Time, Batch::Time> Batch::gathered() const { return slot_->gathered; }

absl::Status Batch::UseOn(Stream stream) const {
  FeedSlot& slot = *slot_;
  const std::lock_guard lock(*slot.mutex);
  for (size_t i = 0; i < slot.streams; ++i) {
    if (slot.consumers[i].stream == stream) return absl::OkStatus();
  }
  if (slot.streams == slot.consumers.size()) {
    ASSIGN_OR_RETURN(std::unique_ptr<Event> consumed, slot.block.device()->CreateEvent());
    slot.consumers.push_back({stream, std::move(consumed)});
  }
  RETURN_IF_ERROR(slot.copied->Precede(stream));
  slot.consumers[slot.streams++].stream = stream;
  return absl::OkStatus();
}

SlotPool::~SlotPool() {
  for (std::unique_ptr<FeedSlot>& slot : free_) Retire(std::move(slot));
}

// Null if a new slot should be made.
std::unique_ptr<FeedSlot> SlotPool::TakeFree(int64_t rows) {
  const auto rows_of = [](const auto& slot) { return slot->block.rows(); };
  std::unique_lock lock(mutex_);
  const int64_t fitting = std::ranges::count(free_, rows, rows_of);
  auto found = std::ranges::find(free_, rows, rows_of);
  if (fitting > 0 && fitting + leased_ < kInFlight && !IsIdle(**found)) return nullptr;
  if (fitting == 0 && std::ssize(free_) < kMostMisfits) return nullptr;
  if (fitting == 0) found = free_.begin();
  std::unique_ptr<FeedSlot> slot = std::move(*found);
  free_.erase(found);
  lock.unlock();
  if (fitting > 0) return slot;
  Retire(std::move(slot));
  return nullptr;
}

absl::StatusOr<Batch> SlotPool::Lease(int64_t rows,
                                      absl::FunctionRef<absl::StatusOr<FeedSlot>()> make) {
  std::unique_ptr<FeedSlot> slot = TakeFree(rows);
  if (slot == nullptr) {
    ASSIGN_OR_RETURN(FeedSlot made, make());
    ASSIGN_OR_RETURN(made.copied, made.block.device()->CreateEvent());
    slot = std::make_unique<FeedSlot>(std::move(made));
  } else {
    RETURN_IF_ERROR(slot->copied->Wait());
  }
  slot->transfers = 0;
  const std::lock_guard lock(mutex_);
  ++leased_;
  return Batch(std::shared_ptr<FeedSlot>(slot.release(), [pool = shared_from_this()](FeedSlot* at) {
    pool->Return(std::unique_ptr<FeedSlot>(at));
  }));
}

void SlotPool::Return(std::unique_ptr<FeedSlot> slot) {
  bool recorded = true;
  for (; slot->streams > 0; --slot->streams) {
    const FeedSlot::Consumer& consumer = slot->consumers[slot->streams - 1];
    recorded = consumer.consumed->Record(consumer.stream).ok() && recorded;
  }
  if (!recorded) Retire(std::exchange(slot, nullptr));  // Nothing could say when to reuse it.
  const std::lock_guard lock(mutex_);
  --leased_;
  if (recorded) free_.push_back(std::move(slot));
}

}  // namespace rollpack
