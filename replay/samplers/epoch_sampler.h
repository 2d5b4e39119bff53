// Draws each window once, in random order, and then starts again.
#ifndef ROLLPACK_REPLAY_SAMPLERS_EPOCH_SAMPLER_H_
#define ROLLPACK_REPLAY_SAMPLERS_EPOCH_SAMPLER_H_

#include <utility>

#include "replay/samplers/sampler.h"
#include "replay/store/large_vector.h"

namespace rollpack {

class EpochSampler final : public Sampler {
 public:
  explicit EpochSampler(int64_t capacity) : positions_(capacity, kAbsent) {
    ready_.reserve(capacity);
  }

  void Insert(int64_t slot, int64_t count) override {
    for (int64_t at = slot; at < slot + count; ++at) {
      positions_[at] = static_cast<int32_t>(ready_.size());
      ready_.push_back(static_cast<int32_t>(at));
      Swap(size() - 1, undrawn_++);
    }
  }

  void Remove(int64_t slot, int64_t count) override {
    for (int64_t at = slot; at < slot + count; ++at) {
      if (!Contains(at)) continue;
      if (positions_[at] < undrawn_) Swap(positions_[at], --undrawn_);
      Swap(positions_[at], size() - 1);
      ready_.pop_back();
      positions_[at] = kAbsent;
    }
  }

  bool Contains(int64_t slot) const override { return positions_[slot] != kAbsent; }
  int64_t size() const override { return std::ssize(ready_); }
  bool CanDraw(int64_t /*count*/) const override { return !ready_.empty(); }
  bool owes_unused_draws() const override { return true; }

  void Draw(const Draws& draws) override {
    // A batch that ends an epoch leaves its windows at the front. It avoids them in the next epoch.
    const int64_t of_old_epoch = undrawn_;
    int64_t avoided = 0;
    for (int64_t& slot : draws.slots) {
      if (undrawn_ == 0) {
        undrawn_ = size();
        avoided = of_old_epoch;
      }
      if (avoided >= undrawn_) avoided = 0;
      Swap(avoided + random().Below(undrawn_ - avoided), undrawn_ - 1);
      slot = ready_[--undrawn_];
    }
    draws.SetEqual(1 / static_cast<double>(size()));
  }

  void Save(const Ring& /*ring*/, ArchiveWriter& out) const override {
    out.Integer(static_cast<int64_t>(random().state));
    out.Integer(size());
    for (const int32_t slot : ready_) out.Integer(slot);
    out.Integer(undrawn_);
  }

  void Load(const Ring& ring, ArchiveReader& in) override {
    random().state = in.Integer();
    LoadWindows(ring, in);
    undrawn_ = in.Integer(0, size());
  }

 private:
  static constexpr int32_t kAbsent = -1;

  void Swap(int64_t position, int64_t other) {
    std::swap(positions_[ready_[position]], positions_[ready_[other]]);
    std::swap(ready_[position], ready_[other]);
  }

  // The first slots of the windows. The first `undrawn_` are those that this epoch has yet to draw.
  LargeVector<int32_t> ready_;
  int64_t undrawn_ = 0;
  LargeVector<int32_t> positions_;  // For each slot, its position in `ready_`, or kAbsent.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLERS_EPOCH_SAMPLER_H_
