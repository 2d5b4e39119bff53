// Observations that rows share, each kept once.
#ifndef ROLLPACK_REPLAY_FRAME_POOL_H_
#define ROLLPACK_REPLAY_FRAME_POOL_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "rollpack/device.h"

namespace rollpack {

// A fixed number of equal frames. A frame lives until the last row that names it leaves. Freed
// places are reused first, so memory that is never needed is never touched.
class FramePool {
 public:
  using Index = uint32_t;

  FramePool(Memory memory, int64_t frame_bytes, int64_t capacity)
      : memory_(std::move(memory)), frame_bytes_(frame_bytes), capacity_(capacity) {}

  int64_t frame_bytes() const { return frame_bytes_; }
  int64_t size() const { return std::ssize(holders_) - std::ssize(free_); }
  int64_t room() const { return capacity_ - size(); }
  std::byte* data(Index frame) const { return memory_.get() + frame * frame_bytes_; }

  bool Equals(Index frame, const std::byte* value) const {
    return std::memcmp(data(frame), value, frame_bytes_) == 0;
  }

  // Needs room. The new frame has one holder.
  Index Add(const std::byte* value) {
    if (free_.empty()) {
      free_.push_back(static_cast<Index>(holders_.size()));
      holders_.push_back(0);
    }
    const Index frame = free_.back();
    free_.pop_back();
    std::memcpy(data(frame), value, frame_bytes_);
    return Hold(frame);
  }

  Index Hold(Index frame) {
    ++holders_[frame];
    return frame;
  }

  void Release(Index frame) {
    if (--holders_[frame] == 0) free_.push_back(frame);
  }

 private:
  Memory memory_;
  int64_t frame_bytes_;
  int64_t capacity_;
  std::vector<uint32_t> holders_;
  std::vector<Index> free_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FRAME_POOL_H_
