// What has been written to a store since its mirror on a device was last updated.
#ifndef ROLLPACK_REPLAY_STORE_DIRTY_RANGES_H_
#define ROLLPACK_REPLAY_STORE_DIRTY_RANGES_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "replay/kernels/copy_ranges.h"

namespace rollpack {

// The caller must hold the buffer's lock.
class DirtyRanges {
 public:
  explicit DirtyRanges(int64_t capacity) : is_dirty_(capacity) {}

  // `begin` is an offset from the store's first row.
  void AddBytes(int64_t begin, int64_t bytes) {
    if (!ranges_.empty() && ranges_.back().end == begin) {
      ranges_.back().end += bytes;
    } else if (bytes > 0) {
      // Merge from time to time, or the list would grow for ever if adds went on with no batch
      // between them.
      if (ranges_.size() > 2 * merged_ + kMaxUnmerged) Merged();
      ranges_.push_back({begin, begin + bytes});
    }
  }

  void AddSlots(int64_t first, int64_t count) {
    for (int64_t slot = first; slot < first + count; ++slot) {
      if (!is_dirty_[slot]) slots_.push_back(slot);
      is_dirty_[slot] = true;
    }
  }
  bool HasSlot(int64_t slot) const { return is_dirty_[slot]; }
  std::span<const int64_t> slots() const { return slots_; }

  // Whether the ranges may include a frame that no row holds. Protecting slots() is then not enough
  // to keep the ranges from being overwritten.
  bool has_free_frames() const { return has_free_frames_; }
  void NoteFreeFrames() { has_free_frames_ = true; }

  // The fewest ranges that cover exactly the written bytes.
  std::span<const ByteRange> Merged() {
    std::ranges::sort(ranges_, {}, &ByteRange::begin);
    size_t kept = 0;
    for (const ByteRange range : ranges_) {
      if (kept > 0 && range.begin <= ranges_[kept - 1].end) {
        ranges_[kept - 1].end = std::max(ranges_[kept - 1].end, range.end);
      } else {
        ranges_[kept++] = range;
      }
    }
    ranges_.resize(merged_ = kept);
    return ranges_;
  }

  void Clear() {
    ranges_.clear();
    merged_ = 0;
    for (const int64_t slot : slots_) is_dirty_[slot] = false;
    slots_.clear();
    has_free_frames_ = false;
  }

 private:
  static constexpr size_t kMaxUnmerged = 1024;

  std::vector<ByteRange> ranges_;
  size_t merged_ = 0;  // How many ranges the last merge left.
  std::vector<int64_t> slots_;
  std::vector<bool> is_dirty_;  // By slot.
  bool has_free_frames_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_DIRTY_RANGES_H_
