#include "replay/feed.h"

#include <algorithm>
#include <utility>

#include "schema/status.h"

namespace rollpack {
namespace {

// Frees a slot once the device has finished with both of its sides.
void Retire(std::unique_ptr<FeedSlot> slot) {
  slot->copied->Wait().IgnoreError();
  slot->consumed->Wait().IgnoreError();
}

}  // namespace

const Block& Batch::block() const { return slot_->device; }
const Block& Batch::host_block() const { return slot_->host; }
int64_t Batch::transfers() const { return slot_->transfers; }

absl::StatusOr<std::shared_ptr<Feed>> Feed::Create(Spec spec, std::shared_ptr<Device> device) {
  ASSIGN_OR_RETURN(OwnedStream stream, device->CreateStream(Device::Priority::kNormal));
  return std::shared_ptr<Feed>(new Feed(std::move(spec), std::move(device), std::move(stream)));
}

Feed::Feed(Spec spec, std::shared_ptr<Device> device, OwnedStream stream)
    : spec_(std::move(spec)), device_(std::move(device)), stream_(std::move(stream)) {}

Feed::~Feed() {
  for (std::unique_ptr<FeedSlot>& slot : free_) Retire(std::move(slot));
}

absl::StatusOr<std::unique_ptr<FeedSlot>> Feed::TakeSlot(int64_t rows) {
  // A caller may alternate between a few batch sizes; one that never repeats a size must not leak.
  constexpr size_t kMostMisfits = 4;
  std::unique_ptr<FeedSlot> slot;
  {
    const std::lock_guard lock(mutex_);
    auto found = std::ranges::find(free_, rows, [](const auto& free) { return free->host.rows(); });
    if (found == free_.end() && free_.size() >= kMostMisfits) found = free_.begin();
    if (found != free_.end()) {
      slot = std::move(*found);
      free_.erase(found);
    }
  }
  if (slot != nullptr && slot->host.rows() == rows) return slot;
  if (slot != nullptr) Retire(std::move(slot));

  ASSIGN_OR_RETURN(Block host, Block::Create(spec_, rows, device_));
  ASSIGN_OR_RETURN(Block device, host.DeviceTwin());
  ASSIGN_OR_RETURN(std::unique_ptr<Event> copied, device_->CreateEvent());
  ASSIGN_OR_RETURN(std::unique_ptr<Event> consumed, device_->CreateEvent());
  return std::make_unique<FeedSlot>(
      FeedSlot{std::move(host), std::move(device), std::move(copied), std::move(consumed)});
}

absl::StatusOr<Batch> Feed::Lease(int64_t rows) {
  ASSIGN_OR_RETURN(std::unique_ptr<FeedSlot> slot, TakeSlot(rows));
  RETURN_IF_ERROR(slot->copied->Wait());
  slot->transfers = 0;
  return Batch(std::shared_ptr<FeedSlot>(slot.release(), [feed = shared_from_this()](FeedSlot* at) {
    feed->Return(std::unique_ptr<FeedSlot>(at));
  }));
}

absl::Status Feed::Send(const Batch& batch) {
  FeedSlot& slot = *batch.slot_;
  RETURN_IF_ERROR(slot.consumed->Precede(stream_.get()));
  RETURN_IF_ERROR(slot.host.CopyTo(slot.device, stream_.get()));
  ++slot.transfers;
  ++transfers_;
  return slot.copied->Record(stream_.get());
}

absl::Status Feed::Deliver(const Batch& batch, Stream consumer) {
  batch.slot_->consumer = consumer;
  return batch.slot_->copied->Precede(consumer);
}

void Feed::Return(std::unique_ptr<FeedSlot> slot) {
  const std::optional<Stream> consumer = std::exchange(slot->consumer, std::nullopt);
  if (consumer && !slot->consumed->Record(*consumer).ok()) {
    Retire(std::move(slot));  // Nothing could say when it is safe to reuse.
    return;
  }
  const std::lock_guard lock(mutex_);
  free_.push_back(std::move(slot));
}

}  // namespace rollpack
