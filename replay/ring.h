// Gives rows their ids and their places.
#ifndef ROLLPACK_REPLAY_RING_H_
#define ROLLPACK_REPLAY_RING_H_

#include <cstdint>
#include <vector>

namespace rollpack {

inline constexpr int64_t kNoRow = -1;

// Ids rise and are never reused; a row's slot is its id modulo the capacity. The write head steps
// over slots that are still taken, so in a queue a slow stream's old rows block nobody. While rows
// leave oldest first, no id is skipped.
class Ring {
 public:
  explicit Ring(int64_t capacity) : ids_(capacity, kNoRow) {}

  int64_t capacity() const { return std::ssize(ids_); }
  int64_t size() const { return size_; }
  int64_t room() const { return capacity() - size_; }
  int64_t SlotOf(int64_t id) const { return id % capacity(); }
  bool Contains(int64_t id) const { return id >= 0 && ids_[SlotOf(id)] == id; }
  // Holds only while rows leave oldest first.
  int64_t oldest() const { return head_ - size_; }

  // Needs room.
  int64_t Claim() {
    while (ids_[SlotOf(head_)] != kNoRow) ++head_;
    ids_[SlotOf(head_)] = head_;
    ++size_;
    return head_++;
  }

  void Release(int64_t id) {
    ids_[SlotOf(id)] = kNoRow;
    --size_;
  }

 private:
  std::vector<int64_t> ids_;
  int64_t head_ = 0;
  int64_t size_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_RING_H_
