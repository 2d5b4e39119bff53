// Draws windows with replacement, all equally likely.
#ifndef ROLLPACK_REPLAY_UNIFORM_SAMPLER_H_
#define ROLLPACK_REPLAY_UNIFORM_SAMPLER_H_

#include "replay/large_vector.h"
#include "replay/random.h"
#include "replay/sampler.h"

namespace rollpack {

// For a buffer with no window, where every row is on offer and a draw reads no memory.
class UniformRowSampler final : public Sampler {
 public:
  // `ring` must outlive the sampler.
  UniformRowSampler(const Ring& ring, uint64_t seed) : ring_(ring), random_{seed} {}

  void Offer(int64_t /*slot*/) override {}
  void Withdraw(int64_t /*slot*/) override {}
  bool IsOffered(int64_t slot) const override { return ring_.IdAt(slot) != kNoRow; }
  int64_t size() const override { return ring_.size(); }
  bool CanDraw(int64_t /*count*/) const override { return size() > 0; }

  void Draw(const Draws& draws) override {
    for (int64_t& slot : draws.slots) slot = ring_.SlotOf(ring_.oldest() + random_.Below(size()));
    draws.SetEqual(1 / static_cast<double>(size()));
  }

  void Save(const Ring& /*ring*/, ArchiveWriter& out) const override {
    out.Integer(static_cast<int64_t>(random_.state));
  }
  void Load(const Ring& /*ring*/, ArchiveReader& in) override { random_.state = in.Integer(); }

 private:
  const Ring& ring_;
  Random random_;
};

class UniformSampler final : public Sampler {
 public:
  UniformSampler(int64_t capacity, uint64_t seed) : positions_(capacity, kAbsent), random_{seed} {
    offered_.reserve(capacity);
  }

  void Offer(int64_t slot) override {
    positions_[slot] = static_cast<int32_t>(offered_.size());
    offered_.push_back(static_cast<int32_t>(slot));
  }

  void Withdraw(int64_t slot) override {
    const int32_t position = positions_[slot];
    if (position == kAbsent) return;
    offered_[position] = offered_.back();
    positions_[offered_.back()] = position;
    offered_.pop_back();
    positions_[slot] = kAbsent;
  }

  bool IsOffered(int64_t slot) const override { return positions_[slot] != kAbsent; }
  int64_t size() const override { return std::ssize(offered_); }
  bool CanDraw(int64_t /*count*/) const override { return !offered_.empty(); }

  void Draw(const Draws& draws) override {
    for (int64_t& position : draws.slots) position = random_.Below(size());
    for (int64_t& slot : draws.slots) slot = offered_[slot];
    draws.SetEqual(1 / static_cast<double>(size()));
  }

  void Save(const Ring& /*ring*/, ArchiveWriter& out) const override {
    out.Integer(static_cast<int64_t>(random_.state));
    out.Integer(size());
    for (const int32_t slot : offered_) out.Integer(slot);
  }

  void Load(const Ring& ring, ArchiveReader& in) override {
    random_.state = in.Integer();
    LoadOffers(ring, in);
  }

 private:
  static constexpr int32_t kAbsent = -1;

  LargeVector<int32_t> offered_;    // Slots, in no order.
  LargeVector<int32_t> positions_;  // For each slot, where it stands in `offered_`.
  Random random_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_UNIFORM_SAMPLER_H_
