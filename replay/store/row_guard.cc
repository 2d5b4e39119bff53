#include "replay/store/row_guard.h"

#include <algorithm>

namespace rollpack {

uint32_t RowGuard::Marks::Pending(int64_t slot, int64_t count, uint32_t finished) const {
  const auto pending = [&](uint32_t mark) {
    return mark - finished <= started - finished ? mark - finished : 0;
  };
  uint32_t last = pending(everything);
  if (by_slot.empty()) return last;
  for (const uint32_t mark : std::span(by_slot).subspan(slot, count)) {
    last = std::max(last, pending(mark));
  }
  return last;
}

RowGuard::HostRead::HostRead(RowGuard& guard, std::span<const int64_t> slots, int64_t next_slot)
    : guard_(guard),
      first_number_(guard.host_.started + 1),
      capacity_(guard.capacity_),
      next_slot_(next_slot) {
  Marks& marks = guard.host_;
  if (!slots.empty() && guard.adds_overlap_reads_) {
    stages_ = kMaxStages;
    marks.by_slot.resize(capacity_ + 1);
    for (const int64_t slot : slots) marks.by_slot[slot] = first_number_ + StageOf(slot);
  } else if (!slots.empty()) {
    marks.everything = first_number_;
  }
  marks.started += kMaxStages;
}

RowGuard::HostRead::~HostRead() {
  AwaitTurn();
  FinishStage(kMaxStages - 1);
}

void RowGuard::AwaitHostMarks(int64_t slot, int64_t count) {
  adds_overlap_reads_ = true;
  const uint32_t finished = host_finished_.load(std::memory_order_acquire);
  AwaitHostNumber(finished + host_.Pending(slot, count, finished));
}

void RowGuard::AwaitHostNumber(uint32_t number) const {
  for (uint32_t finished = host_finished_.load(std::memory_order_acquire);
       static_cast<int32_t>(number - finished) > 0;
       finished = host_finished_.load(std::memory_order_acquire)) {
    host_finished_.wait(finished);
  }
}

void RowGuard::FinishHostNumber(uint32_t number) {
  host_finished_ = number;
  host_finished_.notify_all();
}

void RowGuard::StartDeviceRead(const std::shared_ptr<Event>& done, std::span<const int64_t> slots,
                               bool reads_everything) {
  constexpr size_t kKeptUnasked = 16;  // Asking an event costs more than keeping a few reads.
  const bool asks = device_reads_.size() > kKeptUnasked;
  const auto finished =
      std::find_if(device_reads_.rbegin(), device_reads_.rend(), [&](const DeviceRead& read) {
        const std::shared_ptr<Event> event = read.done.lock();
        return event == nullptr || event == done || (asks && event->Reached());
      });
  if (finished != device_reads_.rend()) FinishDeviceRead(*finished);

  const uint32_t number = ++device_.started;
  device_reads_.push_back({done, number});
  if (reads_everything) device_.everything = number;
  device_.by_slot.resize(capacity_ + 1);
  for (const int64_t slot : slots) device_.by_slot[slot] = number;
}

std::optional<RowGuard::DeviceRead> RowGuard::DeviceReadOf(int64_t slot, int64_t count) const {
  if (device_reads_.empty()) return std::nullopt;
  if (count >= capacity_) return device_reads_.back();
  const int64_t before_end = std::min(count, capacity_ - slot);
  const uint32_t pending = std::max(device_.Pending(slot, before_end, device_finished_),
                                    device_.Pending(0, count - before_end, device_finished_));
  return pending == 0 ? std::nullopt : std::optional(device_reads_[pending - 1]);
}

void RowGuard::FinishDeviceRead(const DeviceRead& read) {
  const auto count = static_cast<int32_t>(read.number - device_finished_);
  if (count <= 0) return;
  device_finished_ = read.number;
  device_reads_.erase(device_reads_.begin(), device_reads_.begin() + count);
}

void RowGuard::NoteFramesFreed(int64_t slot) {
  if (const std::optional<DeviceRead> read = DeviceReadOf(slot, 1))
    device_.everything = read->number;
}

}  // namespace rollpack
