// Chooses windows by the ids of their first rows. Single-threaded, and knows nothing of bytes.
#ifndef ROLLPACK_REPLAY_SAMPLER_H_
#define ROLLPACK_REPLAY_SAMPLER_H_

#include <cstdint>
#include <memory>
#include <span>

#include "replay/ring.h"
#include "rollpack/replay_options.h"

namespace rollpack {

class Sampler {
 public:
  // `ring` must outlive the sampler.
  static std::unique_ptr<Sampler> Create(const SamplerOptions& options, const Ring& ring,
                                         uint64_t seed);
  virtual ~Sampler() = default;

  // The window that starts at `id` is complete.
  virtual void Offer(int64_t id) = 0;
  // The row is being evicted, whether or not it was offered. A queue never evicts.
  virtual void Withdraw(int64_t id) = 0;
  // How many windows are on offer.
  virtual int64_t size() const = 0;
  virtual bool CanDraw(int64_t count) const = 0;
  virtual void Draw(std::span<int64_t> ids) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLER_H_
