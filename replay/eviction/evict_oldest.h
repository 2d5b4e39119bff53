// Replay's eviction: a new row replaces the oldest, so an add never waits for room.
#ifndef ROLLPACK_REPLAY_EVICTION_EVICT_OLDEST_H_
#define ROLLPACK_REPLAY_EVICTION_EVICT_OLDEST_H_

#include <algorithm>
#include <cstdint>

#include "replay/eviction/eviction.h"

namespace rollpack {

class EvictOldest final : public Eviction {
 public:
  EvictOldest(const TableParts& parts, bool rows_stand_alone)
      : parts_(parts), rows_stand_alone_(rows_stand_alone) {}

  Run Claim(int64_t max_rows) override {
    return rows_stand_alone_ && parts_.ring.holes() == 0 ? ClaimMany(max_rows) : ClaimOne();
  }

 private:
  // A row may complete a window that starts at the oldest row, or need the frames of several rows.
  // So each row is added before the next one evicts anything.
  Run ClaimOne() {
    Ring& ring = parts_.ring;
    while (ring.room() == 0 || !parts_.store.HasRoom()) {
      if (ring.room() > 0) ++parts_.counts.evicted_early;
      parts_.Evict(ring.SlotOf(ring.oldest()));
    }
    return {ring.Claim(), 1};
  }

  Run ClaimMany(int64_t max_rows) {
    Ring& ring = parts_.ring;
    const int64_t slot = ring.head_slot();
    const Run run = {ring.head(), std::min(max_rows, ring.capacity() - slot)};
    const int64_t evicted = ring.Overwrite(run.count);
    parts_.sampler.Remove(slot + run.count - evicted, evicted);
    parts_.counts.evicted += evicted;
    return run;
  }

  const TableParts parts_;
  const bool rows_stand_alone_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_EVICTION_EVICT_OLDEST_H_
