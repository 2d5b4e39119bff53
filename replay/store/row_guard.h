// Keeps rows from being overwritten while a batch is still being read from them.
#ifndef ROLLPACK_REPLAY_STORE_ROW_GUARD_H_
#define ROLLPACK_REPLAY_STORE_ROW_GUARD_H_

#include <atomic>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "replay/store/large_vector.h"
#include "rollpack/device.h"

namespace rollpack {

// Rows are chosen under the buffer's lock, but copied later: by a host thread that has released the
// lock, or by a device. Each such read marks the slots that it needs with its number. Reads of one
// kind finish in the order of their numbers, so a slot is free once its mark has finished.
//
// All methods need the buffer's lock, except those of HostRead.
class RowGuard {
 public:
  // One gather on the host. It copies its rows in stages, starting with the rows that adds will
  // overwrite first, and each finished stage frees its slots. So an add rarely has to wait.
  class HostRead {
   public:
    static constexpr uint32_t kMaxStages = 4;

    // Frees all slots.
    ~HostRead();
    HostRead(const HostRead&) = delete;
    HostRead& operator=(const HostRead&) = delete;

    // 1 or kMaxStages. With one stage, StageOf means nothing.
    uint32_t stages() const { return stages_; }
    // The stages end 1/512, 1/64 and 1/8 of the way around the ring from the write position.
    uint32_t StageOf(int64_t slot) const {
      const int64_t distance = slot - next_slot_ + (slot < next_slot_ ? capacity_ : 0);
      return (distance > capacity_ >> 9 ? 1 : 0) + (distance > capacity_ >> 6 ? 1 : 0) +
             (distance > capacity_ >> 3 ? 1 : 0);
    }

    // Waits until all earlier host reads have finished. Call it before the first copy.
    void AwaitTurn() const { guard_.AwaitHostNumber(first_number_ - 1); }
    void FinishStage(uint32_t stage) const { guard_.FinishHostNumber(first_number_ + stage); }

   private:
    friend class RowGuard;
    HostRead(RowGuard& guard, std::span<const int64_t> slots, int64_t next_slot);

    RowGuard& guard_;
    const uint32_t first_number_;  // Each stage has a number.
    const int64_t capacity_;
    const int64_t next_slot_;
    uint32_t stages_ = 1;
  };

  // A transfer that reads the store until `done` is reached. An event that has been destroyed, or
  // recorded again, was reached before that.
  struct DeviceRead {
    std::weak_ptr<Event> done;
    uint32_t number;
  };

  // Slots go from 0 to `capacity`, which is the slot of the padding row.
  explicit RowGuard(int64_t capacity) : capacity_(capacity) {}

  // `next_slot` is where the next add will write. `slots` may be empty if something else keeps the
  // rows in place.
  HostRead StartHostRead(std::span<const int64_t> slots, int64_t next_slot) {
    return {*this, slots, next_slot};
  }
  // Waits until no host read needs these neighbouring slots. A host read finishes without the lock,
  // so the caller keeps the lock, and no new read can overtake it.
  void AwaitHostReads(int64_t slot, int64_t count) {
    if (host_finished_.load(std::memory_order_acquire) != host_.started)
      AwaitHostMarks(slot, count);
  }

  void AwaitAllHostReads() const { AwaitHostNumber(host_.started); }

  // With `reads_everything`, the read conflicts with a write to any slot.
  void StartDeviceRead(const std::shared_ptr<Event>& done, std::span<const int64_t> slots,
                       bool reads_everything = false);
  bool has_device_reads() const { return !device_reads_.empty(); }
  // The last device read that may need one of `count` slots, counted around the ring from `slot`.
  // A device can take any time, so the caller must wait for it without the lock.
  std::optional<DeviceRead> DeviceReadOf(int64_t slot, int64_t count) const;
  std::optional<DeviceRead> LastDeviceRead() const { return DeviceReadOf(0, capacity_); }
  // Call it once the read's event has been reached.
  void FinishDeviceRead(const DeviceRead& read);
  // A row has given up its frames, which a write to any slot may now reuse.
  void NoteFramesFreed(int64_t slot);

 private:
  // The marks of one kind of read. Numbers wrap around, so they are compared by subtraction.
  struct Marks {
    // How many reads after `finished` must finish before the slots are free.
    uint32_t Pending(int64_t slot, int64_t count, uint32_t finished) const;

    LargeVector<uint32_t> by_slot;  // Empty until a read marks a slot.
    uint32_t everything = 0;        // A mark that counts for every slot.
    uint32_t started = 0;
  };

  void AwaitHostMarks(int64_t slot, int64_t count);
  void AwaitHostNumber(uint32_t number) const;
  void FinishHostNumber(uint32_t number);

  const int64_t capacity_;

  Marks host_;
  std::atomic<uint32_t> host_finished_ = 0;
  // Marking each slot slows a gather, and gains nothing if one thread both adds and samples. So a
  // host read marks everything at once until an add has come during one.
  bool adds_overlap_reads_ = false;

  Marks device_;
  uint32_t device_finished_ = 0;
  std::deque<DeviceRead> device_reads_;  // Those after `device_finished_`, in order.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_ROW_GUARD_H_
