// The part of a buffer file that holds the rows (docs/buffer-file.md).

#include <algorithm>
#include <array>

#include "replay/table.h"

namespace rollpack {
namespace {

constexpr std::array kSavedCounts = {&ReplayStats::added,
                                     &ReplayStats::evicted,
                                     &ReplayStats::delivered,
                                     &ReplayStats::stalled,
                                     &ReplayStats::unfinished,
                                     &ReplayStats::skipped,
                                     &ReplayStats::windows_completed,
                                     &ReplayStats::windows_sampled,
                                     &ReplayStats::stale_updates};

constexpr int64_t kMaxCount = int64_t{1} << 62;

}  // namespace

void Table::Save(ArchiveWriter& out) const {
  ReplayStats counts = counts_;
  if (queue_ != nullptr) counts.windows_sampled -= queue_->lent();  // They are saved as on offer.
  for (const auto count : kSavedCounts) out.Integer(counts.*count);
  out.Integer(ring_.head());
  out.Integer(ring_.size());
  for (int64_t slot = 0; queue_ != nullptr && slot < ring_.capacity(); ++slot) {
    if (ring_.IdAt(slot) != kNoRow) out.Integer(ring_.IdAt(slot));
  }
  store_.Save(ring_, out);
  window_.Save(out);
  sampler_->Save(ring_, out);
}

void Table::Load(ArchiveReader& in) {
  for (const auto count : kSavedCounts) counts_.*count = in.Integer(0, kMaxCount);
  const int64_t head = in.Integer(0, kMaxCount);
  const int64_t size = in.Integer(0, std::min(head, ring_.capacity()));
  while (ring_.size() < size) {
    // Only a queue has gaps between its ids.
    const int64_t id = queue_ != nullptr ? in.Integer(0, head - 1) : head - size + ring_.size();
    if (queue_ != nullptr && !in.Require(ring_.IdAt(id % ring_.capacity()) == kNoRow)) return;
    ring_.SkipTo(id);
    ring_.Claim();
  }
  ring_.SkipTo(head);
  store_.Load(ring_, in);
  window_.Load(in);
  sampler_->Load(ring_, in);
  if (queue_ != nullptr) RebuildHolds(in);
  Recount();
}

void Table::RebuildHolds(ArchiveReader& in) {
  for (int64_t first = 0; first < ring_.capacity() && in.ok(); ++first) {
    if (!queue_->IsOffered(first)) continue;
    for (const int64_t slot : RowsOf({&first, 1})) {
      if (slot == window_.padding() || !in.Require(ring_.IdAt(slot) != kNoRow)) break;
      holds_[slot].covered = 1;
      ++holds_[slot].count;
    }
  }
  for (int64_t slot = 0; slot < ring_.capacity(); ++slot) {
    if (ring_.IdAt(slot) == kNoRow || holds_[slot].count > 0) continue;
    holds_[slot].count = 1;
    orphans_.push_back(slot);
  }
}

}  // namespace rollpack
