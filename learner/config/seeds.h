// Seeds for the parts of a run.
#ifndef ROLLPACK_LEARNER_CONFIG_SEEDS_H_
#define ROLLPACK_LEARNER_CONFIG_SEEDS_H_

#include <cstdint>

namespace rollpack {

// The seed depends on the batch count, so that a resumed run does not repeat its earlier random
// numbers. The multiplier keeps runs with neighbouring seeds from sharing a seed.
inline uint64_t SeedFor(int64_t run_seed, int64_t batch) {
  return static_cast<uint64_t>(run_seed) * 0x9e3779b97f4a7c15 + static_cast<uint64_t>(batch);
}

// Makes a seed differ from rank to rank. Rank 0 keeps it.
inline uint64_t SeedOfRank(uint64_t seed, int64_t rank) {
  return seed ^ (static_cast<uint64_t>(rank) * 0xbf58476d1ce4e5b9);
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CONFIG_SEEDS_H_
