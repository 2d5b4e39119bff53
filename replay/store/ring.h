// Gives each row its id and its slot in the store.
#ifndef ROLLPACK_REPLAY_STORE_RING_H_
#define ROLLPACK_REPLAY_STORE_RING_H_

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "replay/files/archive.h"

namespace rollpack {

inline constexpr int64_t kNoRow = -1;

// Ids rise and are never reused. A row's slot is its id modulo the capacity.
class Ring {
 public:
  // The order in which rows leave.
  enum class Order : uint8_t {
    // The ids in the ring are one range, so no id needs to be stored. A row that is removed out of
    // turn leaves a hole, whose slot is reused only once all older rows have left.
    kOldestFirst,
    // The write position steps over slots that are still taken, and skips their ids. The old rows
    // of a slow stream therefore block no other stream.
    kAny,
  };

  Ring(int64_t capacity, Order order)
      : capacity_(capacity), ids_(order == Order::kAny ? capacity : 0, kNoRow) {}

  int64_t capacity() const { return capacity_; }
  int64_t size() const { return size_; }
  int64_t room() const { return capacity_ - size_ - holes_; }
  int64_t holes() const { return holes_; }
  // The next id. Every id that has been given out is lower.
  int64_t head() const { return head_; }
  // Where the next row will be written, if that slot is free.
  int64_t head_slot() const { return head_slot_; }
  // The id of the oldest row. Only for kOldestFirst.
  int64_t oldest() const { return head_ - size_ - holes_; }

  // `id` must not exceed head(). The ids of the latest lap around the ring need no division.
  int64_t SlotOf(int64_t id) const {
    if (head_ - id > capacity_) return id % capacity_;
    const int64_t slot = head_slot_ - (head_ - id);
    return slot < 0 ? slot + capacity_ : slot;
  }

  bool Contains(int64_t id) const {
    if (id < 0 || id >= head_) return false;
    if (!ids_.empty()) return ids_[SlotOf(id)] == id;
    return id >= oldest() && (holes_ == 0 || !is_hole_[SlotOf(id)]);
  }

  // The id of the row in `slot`, or kNoRow if the slot is empty.
  int64_t IdAt(int64_t slot) const {
    if (!ids_.empty()) return ids_[slot];
    const int64_t age = head_slot_ - slot + (slot < head_slot_ ? 0 : capacity_);
    return age <= size_ + holes_ && (holes_ == 0 || !is_hole_[slot]) ? head_ - age : kNoRow;
  }

  // How many slots the write position passes while `count` rows are added, including taken slots
  // that it steps over. With kAny, the ring must have room for `count` rows.
  int64_t SlotsPassedBy(int64_t count) const {
    if (ids_.empty()) return count;
    int64_t id = head_;
    for (int64_t slot = head_slot_; count > 0; ++id, slot = slot + 1 == capacity_ ? 0 : slot + 1) {
      if (ids_[slot] == kNoRow) --count;
    }
    return id - head_;
  }

  // Takes the next free slot, and returns the new row's id. The ring must have room.
  int64_t Claim() {
    if (!ids_.empty()) {
      while (ids_[head_slot_] != kNoRow) Advance();
      ids_[head_slot_] = head_;
    }
    ++size_;
    Advance();
    return head_ - 1;
  }

  // Takes from 1 to `max` neighbouring slots, and returns the first id and the number taken. Only
  // for kAny, and the ring must have room.
  std::pair<int64_t, int64_t> ClaimRun(int64_t max) {
    const int64_t first = Claim();
    int64_t count = 1;
    for (; count < max && head_slot_ != 0 && ids_[head_slot_] == kNoRow; ++count) Claim();
    return {first, count};
  }

  // Only for kAny. The first takes a slot that is free. The second gives out an id, but no slot.
  int64_t ClaimSlot(int64_t slot) {
    SkipTo(head_ + (slot - head_slot_ + capacity_) % capacity_);
    return Claim();
  }
  int64_t SkipId() {
    Advance();
    return head_ - 1;
  }

  // Only for kOldestFirst, with no holes. Takes the next `count` slots, which must not wrap around
  // the ring, and returns how many rows that evicted.
  int64_t Overwrite(int64_t count) {
    const int64_t evicted = count > room() ? count - room() : 0;
    size_ += count - evicted;
    head_ += count;
    head_slot_ = head_slot_ + count == capacity_ ? 0 : head_slot_ + count;
    return evicted;
  }

  void Release(int64_t slot) {
    if (!ids_.empty()) {
      ids_[slot] = kNoRow;
    } else if (slot != SlotOf(oldest())) {
      is_hole_.resize(capacity_);
      is_hole_[slot] = true;
      ++holes_;
    }
    --size_;
    for (; holes_ > 0 && is_hole_[SlotOf(oldest())]; --holes_) is_hole_[SlotOf(oldest())] = false;
  }

  void Save(ArchiveWriter& out) const {
    out.Integer(head_);
    out.Integer(size_ + holes_);
    for (const int64_t id : ids_) {
      if (id != kNoRow) out.Integer(id);
    }
    out.Integer(holes_);
    for (int64_t id = oldest(); holes_ > 0 && id < head_; ++id) {
      if (!Contains(id)) out.Integer(id);
    }
  }

  // The ring must be empty.
  void Load(ArchiveReader& in) {
    const int64_t head = in.Integer(0, int64_t{1} << 62);
    const int64_t size = in.Integer(0, std::min(head, capacity_));
    while (size_ < size) {
      const int64_t id = ids_.empty() ? head - size + size_ : in.Integer(0, head - 1);
      if (!ids_.empty() && !in.Require(ids_[id % capacity_] == kNoRow)) return;
      SkipTo(id);
      Claim();
    }
    SkipTo(head);
    for (int64_t left = in.version() < 2 ? 0 : in.Integer(0, size_); left > 0 && in.ok(); --left) {
      const int64_t hole = in.Integer();
      if (in.Require(Contains(hole))) Release(SlotOf(hole));
    }
  }

 private:
  void SkipTo(int64_t id) {
    head_ = id;
    head_slot_ = id % capacity_;
  }
  void Advance() {
    ++head_;
    if (++head_slot_ == capacity_) head_slot_ = 0;
  }

  int64_t capacity_;
  std::vector<int64_t> ids_;  // The id of the row in each slot. Empty for kOldestFirst.
  int64_t head_ = 0;
  int64_t head_slot_ = 0;
  int64_t size_ = 0;
  int64_t holes_ = 0;
  std::vector<bool> is_hole_;  // By slot. Empty until there has been a hole.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_RING_H_
