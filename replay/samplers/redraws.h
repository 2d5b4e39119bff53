// Windows that were drawn for a batch that nobody took, and that come before any new draw.
#ifndef ROLLPACK_REPLAY_SAMPLERS_REDRAWS_H_
#define ROLLPACK_REPLAY_SAMPLERS_REDRAWS_H_

#include <cstdint>
#include <deque>
#include <limits>

#include "replay/samplers/sampler.h"
#include "rollpack/batch.h"

namespace rollpack {

class Redraws {
 public:
  void PushFront(const Batch& batch) {
    const std::span<const int64_t> ids = batch.ids();
    const std::span<const double> probabilities = batch.probabilities();
    const std::span<const float> weights = batch.weights();
    for (size_t i = ids.size(); i-- > 0;) draws_.push_front({ids[i], probabilities[i], weights[i]});
  }
  void Clear() { draws_.clear(); }

  // Fills the first entries of `to` with those windows that are still there, and returns how many.
  size_t Take(const Ring& ring, const Sampler& sampler, const Sampler::Draws& to) {
    size_t taken = 0;
    for (; !draws_.empty() && taken < to.slots.size(); draws_.pop_front()) {
      const Draw& draw = draws_.front();
      if (!ring.Contains(draw.id) || !sampler.Contains(ring.SlotOf(draw.id))) continue;
      to.slots[taken] = ring.SlotOf(draw.id);
      to.probabilities[taken] = draw.probability;
      to.weights[taken++] = draw.weight;
    }
    return taken;
  }

  void Save(ArchiveWriter& out) const {
    out.Integer(std::ssize(draws_));
    for (const Draw& draw : draws_) {
      out.Integer(draw.id);
      out.Real(draw.probability);
      out.Real(draw.weight);
    }
  }

  void Load(ArchiveReader& in) {
    constexpr double kMax = std::numeric_limits<float>::max();
    for (int64_t left = in.Integer(0); left > 0 && in.ok(); --left)
      draws_.push_back({in.Integer(0), in.Real(0, kMax), static_cast<float>(in.Real(0, kMax))});
  }
  bool empty() const { return draws_.empty(); }

 private:
  struct Draw {
    int64_t id;
    double probability;
    float weight;
  };

  std::deque<Draw> draws_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLERS_REDRAWS_H_
