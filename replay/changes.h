// The bytes of a store that its mirror on a device lacks.
#ifndef ROLLPACK_REPLAY_CHANGES_H_
#define ROLLPACK_REPLAY_CHANGES_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace rollpack {

class Changes {
 public:
  struct Range {
    int64_t begin;
    int64_t end;
  };

  // Counts a byte as often as it has changed.
  int64_t bytes() const { return bytes_; }

  void Add(int64_t begin, int64_t bytes) {
    bytes_ += bytes;
    if (!ranges_.empty() && ranges_.back().end == begin) {
      ranges_.back().end += bytes;
    } else if (bytes > 0) {
      ranges_.push_back({begin, begin + bytes});
    }
  }

  // As few ranges as hold just those bytes.
  std::span<const Range> Merged() {
    std::ranges::sort(ranges_, {}, &Range::begin);
    size_t kept = 0;
    for (const Range range : ranges_) {
      if (kept > 0 && range.begin <= ranges_[kept - 1].end) {
        ranges_[kept - 1].end = std::max(ranges_[kept - 1].end, range.end);
      } else {
        ranges_[kept++] = range;
      }
    }
    ranges_.resize(kept);
    return ranges_;
  }

  void Clear() {
    ranges_.clear();
    bytes_ = 0;
  }

 private:
  std::vector<Range> ranges_;
  int64_t bytes_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_CHANGES_H_
