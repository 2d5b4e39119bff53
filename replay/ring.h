// Gives rows their ids and their places.
#ifndef ROLLPACK_REPLAY_RING_H_
#define ROLLPACK_REPLAY_RING_H_

#include <cstdint>
#include <utility>
#include <vector>

namespace rollpack {

inline constexpr int64_t kNoRow = -1;

// Ids rise and are never reused; a row's slot is its id modulo the capacity.
//
// Where rows leave oldest first, the ids that are held are one range, and all is arithmetic. In a
// queue they leave in any order: the write head steps over slots that are still taken, so a slow
// stream's old rows block nobody, and some ids are skipped.
class Ring {
 public:
  Ring(int64_t capacity, bool is_queue)
      : capacity_(capacity), ids_(is_queue ? capacity : 0, kNoRow) {}

  int64_t capacity() const { return capacity_; }
  int64_t size() const { return size_; }
  int64_t room() const { return capacity_ - size_; }
  // Above every id that has been given out.
  int64_t head() const { return head_; }
  // Not for a queue.
  int64_t oldest() const { return head_ - size_; }

  // For an id up to the head. Recent ones need no division.
  int64_t SlotOf(int64_t id) const {
    if (head_ - id > capacity_) return id % capacity_;
    const int64_t slot = head_slot_ - (head_ - id);
    return slot < 0 ? slot + capacity_ : slot;
  }

  bool Contains(int64_t id) const {
    if (id < 0 || id >= head_) return false;
    return ids_.empty() ? id >= oldest() : ids_[SlotOf(id)] == id;
  }

  // The row in a slot, or kNoRow.
  int64_t IdAt(int64_t slot) const {
    if (!ids_.empty()) return ids_[slot];
    const int64_t age = head_slot_ - slot + (slot < head_slot_ ? 0 : capacity_);
    return age <= size_ ? head_ - age : kNoRow;
  }

  // Needs room.
  int64_t Claim() {
    if (!ids_.empty()) {
      while (ids_[head_slot_] != kNoRow) Advance();
      ids_[head_slot_] = head_;
    }
    ++size_;
    Advance();
    return head_ - 1;
  }

  // For a queue with room. Claims neighbouring slots, from one to `most`. Returns the first id, and
  // how many.
  std::pair<int64_t, int64_t> ClaimRun(int64_t most) {
    const int64_t first = Claim();
    int64_t count = 1;
    for (; count < most && head_slot_ != 0 && ids_[head_slot_] == kNoRow; ++count) Claim();
    return {first, count};
  }

  // Not for a queue. Claims `count` slots that end by the last one, and returns how many were
  // taken.
  int64_t Overwrite(int64_t count) {
    const int64_t evicted = count > room() ? count - room() : 0;
    size_ += count - evicted;
    head_ += count;
    head_slot_ = head_slot_ + count == capacity_ ? 0 : head_slot_ + count;
    return evicted;
  }

  void Release(int64_t slot) {
    if (!ids_.empty()) ids_[slot] = kNoRow;
    --size_;
  }

  // Moves the head, to rebuild a saved ring.
  void SkipTo(int64_t id) {
    head_ = id;
    head_slot_ = id % capacity_;
  }

 private:
  void Advance() {
    ++head_;
    if (++head_slot_ == capacity_) head_slot_ = 0;
  }

  int64_t capacity_;
  std::vector<int64_t> ids_;  // By slot, in a queue.
  int64_t head_ = 0;
  int64_t head_slot_ = 0;
  int64_t size_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_RING_H_
