// Delivers each window once, in the order in which the windows were completed.
#ifndef ROLLPACK_REPLAY_SAMPLERS_FIFO_SAMPLER_H_
#define ROLLPACK_REPLAY_SAMPLERS_FIFO_SAMPLER_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <span>
#include <unordered_set>
#include <vector>

#include "replay/samplers/sampler.h"

namespace rollpack {

class FifoSampler final : public Sampler {
 public:
  explicit FifoSampler(int64_t capacity) : contains_(capacity) {}

  void Insert(int64_t slot, int64_t count) override {
    for (int64_t at = slot; at < slot + count; ++at) {
      queue_.push_back(at);
      contains_[at] = true;
    }
  }
  // A queue never evicts the rows of a complete window, so there is nothing to remove.
  void Remove(int64_t /*slot*/, int64_t /*count*/) override {}
  bool Contains(int64_t slot) const override { return contains_[slot]; }
  int64_t size() const override { return std::ssize(queue_); }

  bool CanDraw(int64_t count) const override { return size() >= count; }
  void Draw(const Draws& draws) override {
    const auto end = queue_.begin() + std::ssize(draws.slots);
    std::copy(queue_.begin(), end, draws.slots.begin());
    in_delivery_.insert(in_delivery_.end(), queue_.begin(), end);
    queue_.erase(queue_.begin(), end);
    draws.SetEqual(1);
  }

  int64_t in_delivery() const override { return std::ssize(in_delivery_); }
  void FinishDelivery(std::span<const int64_t> slots, bool delivered) override {
    const auto first = std::ranges::find(in_delivery_, slots.front());
    in_delivery_.erase(first, first + std::ssize(slots));
    if (delivered) {
      for (const int64_t slot : slots) contains_[slot] = false;
    } else {
      queue_.insert(queue_.begin(), slots.begin(), slots.end());
    }
  }
  bool StartDelivery(std::span<const int64_t> slots) override {
    // A batch is seldom far from the front, so the search ends early.
    const std::unordered_set<int64_t> wanted(slots.begin(), slots.end());
    const auto is_wanted = [&](int64_t slot) { return wanted.contains(slot); };
    auto end = queue_.begin();
    size_t found = 0;
    for (; end != queue_.end() && found < slots.size(); ++end) found += is_wanted(*end) ? 1 : 0;
    if (found < slots.size()) return false;
    queue_.erase(std::remove_if(queue_.begin(), end, is_wanted), end);
    in_delivery_.insert(in_delivery_.end(), slots.begin(), slots.end());
    return true;
  }
  void CancelDeliveries() override {
    queue_.insert(queue_.begin(), in_delivery_.begin(), in_delivery_.end());
    in_delivery_.clear();
  }
  bool HasWindowsAfterClose(int64_t arriving_rows) const override {
    return size() > 0 || arriving_rows > 0;
  }

  void Save(const Ring& /*ring*/, ArchiveWriter& out) const override {
    out.Integer(in_delivery() + size());
    for (const int64_t slot : in_delivery_) out.Integer(slot);
    for (const int64_t slot : queue_) out.Integer(slot);
  }
  void Load(const Ring& ring, ArchiveReader& in) override { LoadWindows(ring, in); }

 private:
  std::deque<int64_t> queue_;
  std::deque<int64_t> in_delivery_;
  std::vector<bool> contains_;  // For each slot, whether it is in `queue_` or `in_delivery_`.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLERS_FIFO_SAMPLER_H_
