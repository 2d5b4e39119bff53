#include "replay/eviction/evict_delivered.h"

#include <algorithm>
#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {

// A row that stands alone is a complete window as soon as it is added, and has no stream. So it
// too starts with one reference.
EvictDelivered::EvictDelivered(const TableParts& parts, bool rows_stand_alone)
    : parts_(parts),
      of_new_row_{.was_in_window = rows_stand_alone ? 1U : 0U, .count = 1},
      references_(parts.ring.capacity()) {}

absl::Status EvictDelivered::CheckAdd(int64_t rows) const {
  if (rows <= parts_.ring.capacity()) return absl::OkStatus();
  return Invalid("cannot add ", rows, " rows to a queue of capacity ", parts_.ring.capacity());
}

absl::Status EvictDelivered::CheckSample(int64_t windows) const {
  const WindowShape& shape = parts_.windows.shape();
  // A window that ends with its episode may be one row long.
  const int64_t rows = shape.ends_with_episode ? 1 : shape.length;
  if (windows <= parts_.ring.capacity() / rows) return absl::OkStatus();
  return Invalid("a queue of capacity ", parts_.ring.capacity(), " can never fill a batch of ",
                 windows, rows > 1 ? absl::StrCat(" x ", rows) : "", " rows");
}

Eviction::Room EvictDelivered::MakeRoom(int64_t rows, int64_t wanted) {
  if (HasRoom(rows)) return Room::kNow;
  if (parts_.sampler.in_delivery() > 0 || parts_.sampler.CanDraw(std::max<int64_t>(wanted, 1))) {
    return Room::kAfterSample;
  }
  WindowTracker& windows = parts_.windows;
  if (!HasRoom(rows - std::ssize(orphans_) - windows.waiting_rows())) return Room::kNever;
  for (; !HasRoom(rows) && !orphans_.empty(); orphans_.pop_back()) {
    Release(orphans_.back(), parts_.counts.stalled);
  }
  while (!HasRoom(rows) && windows.waiting_rows() > 0) {
    ReleaseIds(windows.Close(windows.StalestStream()), parts_.counts.stalled);
  }
  return HasRoom(rows) ? Room::kNow : Room::kNever;
}

Eviction::Run EvictDelivered::Claim(int64_t max_rows) {
  const auto [first_id, count] = parts_.ring.ClaimRun(max_rows);
  std::fill_n(&references_[parts_.ring.SlotOf(first_id)], count, of_new_row_);
  return {first_id, count};
}

void EvictDelivered::OnWindowComplete(std::span<const int64_t> ids) {
  for (const int64_t id : ids) AddWindowReference(parts_.ring.SlotOf(id));
}

void EvictDelivered::OnStreamPassed(std::span<const int64_t> ids) {
  ReleaseIds(ids, parts_.counts.skipped);
}

void EvictDelivered::OnStreamClosed(std::span<const int64_t> waiting_ids) {
  ReleaseIds(waiting_ids, parts_.counts.unfinished);
}

void EvictDelivered::OnDelivered(std::span<const int64_t> first_slots) {
  parts_.windows.ForEachSlot(first_slots,
                             [&](int64_t slot) { Release(slot, parts_.counts.delivered); });
}

void EvictDelivered::OnClear() {
  std::vector<int64_t> slots(parts_.sampler.size());
  std::vector<double> probabilities(slots.size());
  std::vector<float> weights(slots.size());
  ReplayStats& counts = parts_.counts;
  const int64_t delivered = counts.delivered;
  if (!slots.empty()) {
    parts_.sampler.Draw({slots, probabilities, weights, std::nullopt});
    parts_.sampler.FinishDelivery(slots, /*delivered=*/true);
    OnDelivered(slots);
  }
  for (; !orphans_.empty(); orphans_.pop_back()) Release(orphans_.back(), counts.removed);
  while (parts_.windows.waiting_rows() > 0)
    ReleaseIds(parts_.windows.Close(parts_.windows.StalestStream()), counts.removed);
  // The windows left as delivered ones do, but nobody received them.
  counts.removed += std::exchange(counts.delivered, delivered) - delivered;
}

void EvictDelivered::AfterLoad(ArchiveReader& in) {
  const Ring& ring = parts_.ring;
  for (int64_t first = 0; first < ring.capacity() && in.ok(); ++first) {
    if (!parts_.sampler.Contains(first)) continue;
    for (const int64_t slot : parts_.windows.SlotsOfWindows({&first, 1})) {
      if (slot == parts_.windows.padding_slot() || !in.Require(ring.IdAt(slot) != kNoRow)) break;
      AddWindowReference(slot);
    }
  }
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (ring.IdAt(slot) == kNoRow || references_[slot].count > 0) continue;
    references_[slot].count = 1;
    orphans_.push_back(slot);
  }
}

bool EvictDelivered::OnStreamsReopened(std::span<const int64_t> waiting_ids,
                                       std::span<const int64_t> once_in_windows) {
  for (const int64_t id : once_in_windows) {
    if (!parts_.ring.Contains(id)) return false;
    references_[parts_.ring.SlotOf(id)].was_in_window = 1;
  }
  for (const int64_t id : waiting_ids) {
    if (!parts_.ring.Contains(id)) return false;
    ++references_[parts_.ring.SlotOf(id)].count;
  }
  // An orphan that has its stream's reference again gives up the one that AfterLoad gave it.
  std::erase_if(orphans_, [&](int64_t slot) {
    if (references_[slot].count == 1) return false;
    --references_[slot].count;
    return true;
  });
  return true;
}

void EvictDelivered::AddWindowReference(int64_t slot) {
  references_[slot].was_in_window = 1;
  ++references_[slot].count;
}

void EvictDelivered::Release(int64_t slot, int64_t& dropped) {
  References& references = references_[slot];
  if (--references.count > 0) return;
  ++(references.was_in_window != 0 ? parts_.counts.delivered : dropped);
  parts_.Erase(slot);
}

void EvictDelivered::ReleaseIds(std::span<const int64_t> ids, int64_t& dropped) {
  for (const int64_t id : ids) Release(parts_.ring.SlotOf(id), dropped);
}

}  // namespace rollpack
