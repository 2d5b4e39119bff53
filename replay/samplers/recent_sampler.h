// Draws with replacement among the windows that were completed last.
#ifndef ROLLPACK_REPLAY_SAMPLERS_RECENT_SAMPLER_H_
#define ROLLPACK_REPLAY_SAMPLERS_RECENT_SAMPLER_H_

#include <algorithm>
#include <deque>
#include <vector>

#include "replay/samplers/sampler.h"

namespace rollpack {

class RecentSampler final : public Sampler {
 public:
  // `ring` must outlive the sampler.
  RecentSampler(const Recent& options, const Ring& ring)
      : ring_(ring), newest_(options.rows), contains_(ring.capacity()) {}

  void Insert(int64_t slot, int64_t count) override {
    while (!ids_.empty() && IsGone(ids_.front())) ids_.pop_front();
    if (std::ssize(ids_) > 2 * size_) DropGoneIds();
    for (int64_t at = slot; at < slot + count; ++at) {
      ids_.push_back(ring_.IdAt(at));
      contains_[at] = true;
    }
    size_ += count;
  }

  void Remove(int64_t slot, int64_t count) override {
    for (int64_t at = slot; at < slot + count; ++at) {
      size_ -= contains_[at] ? 1 : 0;
      contains_[at] = false;
    }
  }

  bool Contains(int64_t slot) const override { return contains_[slot]; }
  int64_t size() const override { return size_; }
  SamplingMass Mass(std::optional<double> /*beta*/) override {
    return {static_cast<double>(std::min(newest_, size_))};
  }
  bool CanDraw(int64_t /*count*/) const override { return size_ > 0; }

  void Draw(const Draws& draws) override {
    for (int64_t& slot : draws.slots) {
      int64_t id = DrawId();
      if (IsGone(id)) {
        DropGoneIds();
        id = DrawId();
      }
      slot = ring_.SlotOf(id);
    }
    draws.SetEqual(1 / static_cast<double>(std::min(newest_, size_)));
  }

  void Save(const Ring& /*ring*/, ArchiveWriter& out) const override {
    out.Integer(static_cast<int64_t>(random().state));
    out.Integer(std::ssize(ids_));
    for (const int64_t id : ids_) out.Integer(IsGone(id) ? kNoRow : id);
  }

  void Load(const Ring& /*ring*/, ArchiveReader& in) override {
    random().state = in.Integer();
    for (int64_t left = in.Integer(0); left > 0 && in.ok(); --left) {
      const int64_t id = ids_.emplace_back(in.Integer(kNoRow));
      if (id == kNoRow || !in.Require(ring_.Contains(id) && IsGone(id))) continue;
      contains_[ring_.SlotOf(id)] = true;
      ++size_;
    }
  }

 private:
  bool IsGone(int64_t id) const { return !ring_.Contains(id) || !contains_[ring_.SlotOf(id)]; }
  void DropGoneIds() {
    std::erase_if(ids_, [&](int64_t id) { return IsGone(id); });
  }
  int64_t DrawId() {
    return ids_[ids_.size() - 1 - random().Below(std::min(newest_, std::ssize(ids_)))];
  }

  const Ring& ring_;
  const int64_t newest_;
  // The windows in order of completion. One that is gone stays listed until it gets in the way.
  std::deque<int64_t> ids_;
  std::vector<bool> contains_;  // By slot.
  int64_t size_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLERS_RECENT_SAMPLER_H_
