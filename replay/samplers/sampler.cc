#include "replay/samplers/sampler.h"

#include <variant>

#include "replay/samplers/epoch_sampler.h"
#include "replay/samplers/fifo_sampler.h"
#include "replay/samplers/prioritized_sampler.h"
#include "replay/samplers/recent_sampler.h"
#include "replay/samplers/uniform_sampler.h"
#include "rollpack/replay/sampler_traits.h"

namespace rollpack {

bool DeliversOnce(const SamplerOptions& sampler) { return std::holds_alternative<Fifo>(sampler); }

std::unique_ptr<Sampler> Sampler::Create(const ReplayOptions& options, const Ring& ring) {
  std::unique_ptr<Sampler> sampler;
  if (std::holds_alternative<Fifo>(options.sampler)) {
    sampler = std::make_unique<FifoSampler>(options.capacity);
  } else if (const auto* prioritized = std::get_if<Prioritized>(&options.sampler)) {
    sampler = std::make_unique<PrioritizedSampler>(*prioritized, options.capacity);
  } else if (std::holds_alternative<Epochs>(options.sampler)) {
    sampler = std::make_unique<EpochSampler>(options.capacity);
  } else if (const auto* recent = std::get_if<Recent>(&options.sampler)) {
    sampler = std::make_unique<RecentSampler>(*recent, ring);
  } else if (std::holds_alternative<std::monostate>(options.window) &&
             options.eviction == EvictionRule::kOldest) {
    sampler = std::make_unique<UniformRowSampler>(ring);
  } else {
    sampler = std::make_unique<UniformSampler>(options.capacity);
  }
  sampler->random().state = options.seed;
  return sampler;
}

void Sampler::LoadWindows(const Ring& ring, ArchiveReader& in) {
  for (int64_t left = in.Integer(0, ring.size()); left > 0 && in.ok(); --left) {
    const int64_t slot = in.Integer(0, ring.capacity() - 1);
    if (in.Require(ring.IdAt(slot) != kNoRow && !Contains(slot))) Insert(slot, 1);
  }
}

}  // namespace rollpack
