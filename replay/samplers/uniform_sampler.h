// Draws windows with replacement, all equally likely.
#ifndef ROLLPACK_REPLAY_SAMPLERS_UNIFORM_SAMPLER_H_
#define ROLLPACK_REPLAY_SAMPLERS_UNIFORM_SAMPLER_H_

#include <vector>

#include "replay/samplers/sampler.h"
#include "replay/store/large_vector.h"

namespace rollpack {

// The uniform sampler for a buffer with no window. Every stored row may be drawn, so the sampler
// keeps no list of slots.
class UniformRowSampler final : public Sampler {
 public:
  // `ring` must outlive the sampler.
  explicit UniformRowSampler(const Ring& ring) : ring_(ring) {}

  void Insert(int64_t /*slot*/, int64_t /*count*/) override {}
  void Remove(int64_t /*slot*/, int64_t /*count*/) override {}
  bool Contains(int64_t slot) const override { return ring_.IdAt(slot) != kNoRow; }
  int64_t size() const override { return ring_.size(); }
  bool CanDraw(int64_t /*count*/) const override { return size() > 0; }

  void Draw(const Draws& draws) override {
    if (ring_.holes() > 0) {
      DrawAroundHoles(draws.slots);
    } else {
      const int64_t oldest = ring_.oldest();
      for (int64_t& slot : draws.slots) slot = ring_.SlotOf(oldest + random().Below(size()));
    }
    draws.SetEqual(1 / static_cast<double>(size()));
  }

  void Save(const Ring& /*ring*/, ArchiveWriter& out) const override {
    out.Integer(static_cast<int64_t>(random().state));
  }
  void Load(const Ring& /*ring*/, ArchiveReader& in) override { random().state = in.Integer(); }

 private:
  // Draws again whenever it hits a hole, unless listing the rows takes fewer steps than that.
  void DrawAroundHoles(std::span<int64_t> slots) {
    std::vector<int64_t> rows;
    for (int64_t id = ring_.oldest(); size() < std::ssize(slots) && id < ring_.head(); ++id) {
      if (ring_.Contains(id)) rows.push_back(id);
    }
    for (int64_t& slot : slots) {
      int64_t id = rows.empty() ? kNoRow : rows[random().Below(size())];
      while (!ring_.Contains(id)) id = ring_.oldest() + random().Below(size() + ring_.holes());
      slot = ring_.SlotOf(id);
    }
  }

  const Ring& ring_;
};

class UniformSampler final : public Sampler {
 public:
  explicit UniformSampler(int64_t capacity) : positions_(capacity, kAbsent) {
    ready_.reserve(capacity);
  }

  void Insert(int64_t slot, int64_t count) override {
    for (int64_t at = slot; at < slot + count; ++at) {
      positions_[at] = static_cast<int32_t>(ready_.size());
      ready_.push_back(static_cast<int32_t>(at));
    }
  }

  void Remove(int64_t slot, int64_t count) override {
    for (int64_t at = slot; at < slot + count; ++at) {
      const int32_t position = positions_[at];
      if (position == kAbsent) continue;
      ready_[position] = ready_.back();
      positions_[ready_.back()] = position;
      ready_.pop_back();
      positions_[at] = kAbsent;
    }
  }

  bool Contains(int64_t slot) const override { return positions_[slot] != kAbsent; }
  int64_t size() const override { return std::ssize(ready_); }
  bool CanDraw(int64_t /*count*/) const override { return !ready_.empty(); }

  void Draw(const Draws& draws) override {
    for (int64_t& position : draws.slots) position = random().Below(size());
    for (int64_t& slot : draws.slots) slot = ready_[slot];
    draws.SetEqual(1 / static_cast<double>(size()));
  }

  void Save(const Ring& /*ring*/, ArchiveWriter& out) const override {
    out.Integer(static_cast<int64_t>(random().state));
    out.Integer(size());
    for (const int32_t slot : ready_) out.Integer(slot);
  }

  void Load(const Ring& ring, ArchiveReader& in) override {
    random().state = in.Integer();
    LoadWindows(ring, in);
  }

 private:
  static constexpr int32_t kAbsent = -1;

  LargeVector<int32_t> ready_;      // The first slots of the windows that may be drawn, unordered.
  LargeVector<int32_t> positions_;  // For each slot, its position in `ready_`, or kAbsent.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLERS_UNIFORM_SAMPLER_H_
