#include "rollpack/replay/recovery.h"

#include "replay/buffer/buffer_state.h"

namespace rollpack {

// The list starts with a count and the ids of the waiting rows that have been in a window.
std::vector<int64_t> Table::ListStreams() const {
  std::vector<int64_t> list = windows_.WaitingIds();
  std::erase_if(list, [&](int64_t id) { return !eviction_->WasInWindow(id); });
  list.insert(list.begin(), std::ssize(list));
  const std::vector<int64_t> streams = windows_.ListStreams();
  list.insert(list.end(), streams.begin(), streams.end());
  return list;
}

bool Table::ReopenStreams(std::span<const int64_t> list) {
  if (list.empty() || list[0] < 0 || list[0] >= std::ssize(list)) return false;
  return windows_.Reopen(list.subspan(1 + list[0])) &&
         eviction_->OnStreamsReopened(windows_.WaitingIds(), list.subspan(1, list[0]));
}

bool Table::RepeatDelivery(std::span<const int64_t> ids) {
  const absl::StatusOr<std::span<const int64_t>> slots = SlotsOf(ids);
  if (ids.empty() || !slots.ok() || !sampler_->StartDelivery(*slots)) return false;
  counts_.windows_sampled += std::ssize(ids);
  FinishDelivery(ids, /*delivered=*/true);
  return true;
}

void Table::SetWindowsSampled(int64_t windows) {
  if (!is_queue_) counts_.windows_sampled = windows;
}

Table* BufferRecovery::table() const {
  const BufferContents* const contents = buffer_.state_->contents;
  return contents == nullptr ? nullptr : contents->table.get();
}

std::vector<int64_t> BufferRecovery::ListStreams() const {
  return table() == nullptr ? std::vector<int64_t>() : table()->ListStreams();
}

bool BufferRecovery::ReopenStreams(std::span<const int64_t> list) {
  return table() == nullptr ? list.empty() : table()->ReopenStreams(list);
}

bool BufferRecovery::RepeatDelivery(std::span<const int64_t> ids) {
  return table() != nullptr && table()->RepeatDelivery(ids);
}

void BufferRecovery::DivergeDraws(uint64_t branch) {
  if (table() != nullptr) table()->Diverge(branch);
}

void BufferRecovery::SetWindowsSampled(int64_t windows) {
  if (table() != nullptr) table()->SetWindowsSampled(windows);
}

}  // namespace rollpack
