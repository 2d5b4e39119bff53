// The part of a buffer file that holds the rows (docs/buffer-file.md).

#include <algorithm>
#include <array>

#include "replay/buffer/table.h"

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

constexpr std::array kVersion2Counts = {&ReplayStats::removed, &ReplayStats::evicted_early,
                                        &ReplayStats::ignored_priorities};

constexpr int64_t kMaxCount = int64_t{1} << 62;

}  // namespace

void Table::Save(std::span<const Batch> prefetched, ArchiveWriter& out) const {
  ReplayStats counts = counts_;
  // Windows in delivery are saved as if they had never been drawn.
  counts.windows_sampled -= sampler_->in_delivery();
  Redraws redraws = redraws_;
  for (size_t i = prefetched.size(); i-- > 0;) {
    redraws.PushFront(prefetched[i]);
    counts.windows_sampled -= std::ssize(prefetched[i].ids());
  }
  for (const auto count : kSavedCounts) out.Integer(counts.*count);
  ring_.Save(out);
  store_.Save(ring_, out);
  windows_.Save(out);
  sampler_->Save(ring_, out);
  for (const auto count : kVersion2Counts) out.Integer(counts.*count);
  eviction_->Save(out);
  redraws.Save(out);
  episodes_.Save(out);
}

void Table::Load(ArchiveReader& in) {
  for (const auto count : kSavedCounts) counts_.*count = in.Integer(0, kMaxCount);
  ring_.Load(in);
  if (!in.ok()) return;
  store_.Load(ring_, in);
  windows_.Load(in);
  sampler_->Load(ring_, in);
  if (in.version() >= 2) {
    for (const auto count : kVersion2Counts) counts_.*count = in.Integer(0, kMaxCount);
    eviction_->Load(in);
    redraws_.Load(in);
    in.Require(redraws_.empty() || !is_queue_);
  }
  episodes_.Load(in);
  eviction_->AfterLoad(in);
  RecountCoverage();
  for (size_t slot = 0; slot < is_inner_row_.size(); ++slot)
    is_inner_row_[slot] = !sampler_->Contains(static_cast<int64_t>(slot));
  if (counts_.windows_completed > 0) evicted_at_last_window_ = counts_.evicted;
  UpdateSizes();
}

}  // namespace rollpack
