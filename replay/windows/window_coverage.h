// Counts the rows that lie in at least one ready window. The buffer's lock guards it.
#ifndef ROLLPACK_REPLAY_WINDOWS_WINDOW_COVERAGE_H_
#define ROLLPACK_REPLAY_WINDOWS_WINDOW_COVERAGE_H_

#include <algorithm>
#include <cstdint>

#include "replay/store/large_vector.h"
#include "replay/windows/window_tracker.h"

namespace rollpack {

class WindowCoverage {
 public:
  // `windows` must outlive it. If it is off, it takes no memory and counts nothing.
  WindowCoverage(const WindowTracker& windows, bool is_on)
      : windows_(windows), counts_(is_on ? windows.padding_slot() : 0) {}

  bool is_on() const { return !counts_.empty(); }
  int64_t rows() const { return rows_; }

  // The window that starts in this slot has become ready, or is about to lose its first row.
  void Add(int64_t first_slot) {
    windows_.ForEachSlot({&first_slot, 1},
                         [&](int64_t slot) { rows_ += counts_[slot]++ == 0 ? 1 : 0; });
  }
  void Remove(int64_t first_slot) {
    windows_.ForEachSlot({&first_slot, 1},
                         [&](int64_t slot) { rows_ -= --counts_[slot] == 0 ? 1 : 0; });
  }
  void Clear() {
    std::ranges::fill(counts_, 0);
    rows_ = 0;
  }

 private:
  const WindowTracker& windows_;
  LargeVector<uint32_t> counts_;  // For each slot, how many ready windows hold its row.
  int64_t rows_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_WINDOWS_WINDOW_COVERAGE_H_
