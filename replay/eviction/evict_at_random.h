// A reservoir's eviction (Vitter's algorithm R): every row that was ever added is equally likely to
// be in the buffer.
#ifndef ROLLPACK_REPLAY_EVICTION_EVICT_AT_RANDOM_H_
#define ROLLPACK_REPLAY_EVICTION_EVICT_AT_RANDOM_H_

#include <cstdint>

#include "replay/eviction/eviction.h"

namespace rollpack {

class EvictAtRandom final : public Eviction {
 public:
  EvictAtRandom(const TableParts& parts, bool /*rows_stand_alone*/)
      : parts_(parts), seed_(parts.sampler.random().state) {}

  Run Claim(int64_t /*max_rows*/) override {
    Ring& ring = parts_.ring;
    ++rows_seen_;
    if (ring.room() > 0) return {ring.Claim(), 1};
    // The choice does not depend on the samples so far, so a log of the adds can repeat it.
    Random random = {seed_};
    random.Diverge(rows_seen_);
    const int64_t slot = random.Below(rows_seen_);
    if (slot >= ring.capacity()) {
      ++parts_.counts.evicted;
      return {ring.SkipId(), 0};
    }
    parts_.Evict(slot);
    return {ring.ClaimSlot(slot), 1};
  }
  bool claims_anywhere() const override { return true; }

  void OnClear() override { rows_seen_ = 0; }
  void Save(ArchiveWriter& out) const override { out.Integer(rows_seen_); }
  void Load(ArchiveReader& in) override { rows_seen_ = in.Integer(0, int64_t{1} << 62); }

 private:
  const TableParts parts_;
  const uint64_t seed_;
  int64_t rows_seen_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_EVICTION_EVICT_AT_RANDOM_H_
