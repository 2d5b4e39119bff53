#include "replay/eviction/eviction.h"

#include "replay/eviction/evict_at_random.h"
#include "replay/eviction/evict_delivered.h"
#include "replay/eviction/evict_oldest.h"
#include "rollpack/replay/sampler_traits.h"

namespace rollpack {
namespace {

template <typename Kind>
std::unique_ptr<Eviction> CreateEviction(const TableParts& parts, bool rows_stand_alone) {
  return std::make_unique<Kind>(parts, rows_stand_alone);
}

}  // namespace

EvictionPolicy EvictionPolicy::For(const ReplayOptions& options) {
  if (DeliversOnce(options.sampler)) {
    return {Ring::Order::kAny, /*may_evict_early=*/false, CreateEviction<EvictDelivered>};
  }
  if (options.eviction == EvictionRule::kReservoir) {
    return {Ring::Order::kAny, /*may_evict_early=*/false, CreateEviction<EvictAtRandom>};
  }
  return {Ring::Order::kOldestFirst, /*may_evict_early=*/!options.reserve_frames,
          CreateEviction<EvictOldest>};
}

}  // namespace rollpack
