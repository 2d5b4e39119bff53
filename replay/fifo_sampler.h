// Gives each window once, in the order of the offers.
#ifndef ROLLPACK_REPLAY_FIFO_SAMPLER_H_
#define ROLLPACK_REPLAY_FIFO_SAMPLER_H_

#include <algorithm>
#include <deque>
#include <vector>

#include "replay/sampler.h"

namespace rollpack {

// A draw only lends its windows. They are gone once their batch reaches a caller, so a batch that
// was prefetched and never taken loses nothing.
class FifoSampler final : public Sampler {
 public:
  explicit FifoSampler(int64_t capacity) : offered_(capacity) {}

  void Offer(int64_t slot) override {
    queue_.push_back(slot);
    offered_[slot] = true;
  }
  void Withdraw(int64_t /*slot*/) override {}
  bool IsOffered(int64_t slot) const override { return offered_[slot]; }
  int64_t size() const override { return std::ssize(queue_); }
  bool CanDraw(int64_t count) const override { return size() >= count; }

  void Draw(const Draws& draws) override {
    const auto end = queue_.begin() + std::ssize(draws.slots);
    std::copy(queue_.begin(), end, draws.slots.begin());
    lent_.insert(lent_.end(), queue_.begin(), end);
    queue_.erase(queue_.begin(), end);
    draws.SetEqual(1);
  }

  int64_t lent() const { return std::ssize(lent_); }

  // Each takes the slots of one earlier draw.
  void Consume(std::span<const int64_t> slots) {
    EndLoan(slots);
    for (const int64_t slot : slots) offered_[slot] = false;
  }
  void PutBack(std::span<const int64_t> slots) {
    EndLoan(slots);
    queue_.insert(queue_.begin(), slots.begin(), slots.end());
  }

  void Save(const Ring& /*ring*/, ArchiveWriter& out) const override {
    out.Integer(std::ssize(lent_) + size());
    for (const int64_t slot : lent_) out.Integer(slot);
    for (const int64_t slot : queue_) out.Integer(slot);
  }
  void Load(const Ring& ring, ArchiveReader& in) override { LoadOffers(ring, in); }

 private:
  void EndLoan(std::span<const int64_t> slots) {
    const auto first = std::ranges::find(lent_, slots.front());
    lent_.erase(first, first + std::ssize(slots));
  }

  std::deque<int64_t> queue_;
  std::deque<int64_t> lent_;
  std::vector<bool> offered_;  // For each slot: whether it is in either.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FIFO_SAMPLER_H_
