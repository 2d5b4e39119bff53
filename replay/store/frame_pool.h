// Observations that rows share, each kept once.
#ifndef ROLLPACK_REPLAY_STORE_FRAME_POOL_H_
#define ROLLPACK_REPLAY_STORE_FRAME_POOL_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace rollpack {

// Reference-counted frames of equal size, numbered from 1 to a fixed capacity. A frame lives until
// the last row that refers to it leaves the store. Freed frames are reused first, so memory that is
// never needed is never touched. Frame 0 is all zeros, for padding.
class FramePool {
 public:
  using Index = uint32_t;
  static constexpr int64_t kIndexBytes = sizeof(Index);

  // `memory` is zeroed, holds `capacity` + 1 frames, and must outlive the pool.
  FramePool(std::byte* memory, int64_t frame_bytes, int64_t capacity)
      : memory_(memory), frame_bytes_(frame_bytes), capacity_(capacity) {}

  int64_t frame_bytes() const { return frame_bytes_; }
  int64_t capacity() const { return capacity_; }
  // The highest index that has ever been used.
  int64_t extent() const { return std::ssize(reference_counts_) - 1; }
  int64_t size() const { return extent() - std::ssize(free_); }
  int64_t room() const { return capacity_ - size(); }
  std::byte* data(Index frame) const { return memory_ + frame * frame_bytes_; }

  bool Equals(Index frame, const std::byte* value) const {
    return std::memcmp(data(frame), value, frame_bytes_) == 0;
  }

  // Copies `value` into a new frame, which starts with one reference. room() must be above 0.
  Index Add(const std::byte* value) {
    if (free_.empty()) {
      free_.push_back(static_cast<Index>(reference_counts_.size()));
      reference_counts_.push_back(0);
    }
    const Index frame = free_.back();
    free_.pop_back();
    std::memcpy(data(frame), value, frame_bytes_);
    return Hold(frame);
  }

  Index Hold(Index frame) {
    ++reference_counts_[frame];
    return frame;
  }

  // Returns whether that was the last reference.
  bool Release(Index frame) {
    if (--reference_counts_[frame] > 0) return false;
    free_.push_back(frame);
    return true;
  }
  bool IsHeld(Index frame) const { return reference_counts_[frame] > 0; }

  // To rebuild a saved pool, call SetExtent, then Hold for each frame of each row, then FreeUnheld.
  void SetExtent(int64_t extent) { reference_counts_.resize(extent + 1); }
  void FreeUnheld() {
    for (auto frame = static_cast<Index>(extent()); frame > 0; --frame) {
      if (reference_counts_[frame] == 0) free_.push_back(frame);
    }
  }

 private:
  std::byte* memory_;
  int64_t frame_bytes_;
  int64_t capacity_;
  std::vector<uint32_t> reference_counts_ = {0};
  std::vector<Index> free_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_FRAME_POOL_H_
