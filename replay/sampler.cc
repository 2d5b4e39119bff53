#include "replay/sampler.h"

#include <deque>
#include <random>
#include <vector>

namespace rollpack {
namespace {

class FifoSampler final : public Sampler {
 public:
  void Offer(int64_t id) override { queue_.push_back(id); }
  void Withdraw(int64_t /*id*/) override {}
  int64_t size() const override { return std::ssize(queue_); }
  bool CanDraw(int64_t count) const override { return size() >= count; }

  void Draw(std::span<int64_t> ids) override {
    for (int64_t& id : ids) {
      id = queue_.front();
      queue_.pop_front();
    }
  }

 private:
  std::deque<int64_t> queue_;
};

class UniformSampler final : public Sampler {
 public:
  UniformSampler(const Ring& ring, uint64_t seed)
      : ring_(ring), positions_(ring.capacity(), kAbsent), random_(seed) {}

  void Offer(int64_t id) override {
    positions_[ring_.SlotOf(id)] = static_cast<int32_t>(offered_.size());
    offered_.push_back(id);
  }

  void Withdraw(int64_t id) override {
    int32_t& position = positions_[ring_.SlotOf(id)];
    if (position == kAbsent) return;
    offered_[position] = offered_.back();
    positions_[ring_.SlotOf(offered_.back())] = position;
    offered_.pop_back();
    position = kAbsent;
  }

  int64_t size() const override { return std::ssize(offered_); }
  bool CanDraw(int64_t /*count*/) const override { return !offered_.empty(); }

  void Draw(std::span<int64_t> ids) override {
    std::uniform_int_distribution<size_t> position(0, offered_.size() - 1);
    for (int64_t& id : ids) id = offered_[position(random_)];
  }

 private:
  static constexpr int32_t kAbsent = -1;

  const Ring& ring_;
  std::vector<int64_t> offered_;    // In no order.
  std::vector<int32_t> positions_;  // For each slot, where its row stands in `offered_`.
  std::mt19937_64 random_;
};

}  // namespace

std::unique_ptr<Sampler> Sampler::Create(const SamplerOptions& options, const Ring& ring,
                                         uint64_t seed) {
  if (std::holds_alternative<Fifo>(options)) return std::make_unique<FifoSampler>();
  return std::make_unique<UniformSampler>(ring, seed);
}

}  // namespace rollpack
