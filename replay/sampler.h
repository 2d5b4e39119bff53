// Chooses windows by the slots of their first rows. Single-threaded, and knows nothing of bytes.
#ifndef ROLLPACK_REPLAY_SAMPLER_H_
#define ROLLPACK_REPLAY_SAMPLER_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "replay/archive.h"
#include "replay/ring.h"

namespace rollpack {

class Sampler {
 public:
  // Each has an entry for every window of a batch.
  struct Draws {
    std::span<int64_t> slots;
    std::span<double> probabilities;
    std::span<float> weights;
    std::optional<double> beta;  // In place of a prioritized sampler's own.

    void SetEqual(double probability) const {
      std::ranges::fill(probabilities, probability);
      std::ranges::fill(weights, 1);
    }
  };

  virtual ~Sampler() = default;

  // The window that starts in `slot` is complete.
  virtual void Offer(int64_t slot) = 0;
  // The row is being evicted, whether or not it was offered. A queue never evicts.
  virtual void Withdraw(int64_t slot) = 0;
  virtual bool IsOffered(int64_t slot) const = 0;
  // How many windows are on offer.
  virtual int64_t size() const = 0;
  virtual bool CanDraw(int64_t count) const = 0;
  virtual void Draw(const Draws& draws) = 0;

  // `ring` says which slots are in use. Load needs a new sampler.
  virtual void Save(const Ring& ring, ArchiveWriter& out) const = 0;
  virtual void Load(const Ring& ring, ArchiveReader& in) = 0;

 protected:
  // Reads a count and that many slots, and offers them in order.
  void LoadOffers(const Ring& ring, ArchiveReader& in) {
    for (int64_t left = in.Integer(0, ring.size()); left > 0 && in.ok(); --left) {
      const int64_t slot = in.Integer(0, ring.capacity() - 1);
      if (in.Require(ring.IdAt(slot) != kNoRow && !IsOffered(slot))) Offer(slot);
    }
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLER_H_
