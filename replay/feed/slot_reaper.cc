#include "replay/feed/slot_reaper.h"

#include <utility>

#include "replay/feed/slot_pool.h"

namespace rollpack {

SlotReaper::SlotReaper() : backlog_(std::make_unique<Backlog>()) {}
SlotReaper::~SlotReaper() { owner_.AbandonInChild(backlog_); }

void SlotReaper::Free(std::unique_ptr<BatchSlot> slot) {
  if (slot->block.device()->is_host() || !owner_.is_current()) return;
  const std::lock_guard lock(backlog_->mutex);
  backlog_->slots.push_back(std::move(slot));
  if (std::exchange(backlog_->is_running, true)) return;
  backlog_->thread = std::jthread([backlog = backlog_.get()] { backlog->FreeAll(); });
}

absl::Status SlotReaper::AwaitAll(const DeviceWait& wait) {
  return wait.Until([&](DeviceWait::Seconds slice) {
    std::unique_lock lock(backlog_->mutex);
    return backlog_->emptied.wait_for(lock, slice, [&] { return !backlog_->is_running; });
  });
}

void SlotReaper::Backlog::FreeAll() {
  std::unique_lock lock(mutex);
  while (!slots.empty()) {
    std::unique_ptr<BatchSlot> slot = std::move(slots.front());
    slots.pop_front();
    lock.unlock();
    // Errors are ignored, as a device that has failed does not use the batch slot again.
    slot->copied->Wait().IgnoreError();
    for (const BatchSlot::Consumer& consumer : slot->consumers) {
      consumer.consumed->Wait().IgnoreError();
    }
    slot.reset();
    lock.lock();
  }
  is_running = false;
  emptied.notify_all();
}

}  // namespace rollpack
