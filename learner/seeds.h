// Seeds for the parts of a run.
#ifndef ROLLPACK_LEARNER_SEEDS_H_
#define ROLLPACK_LEARNER_SEEDS_H_

#include <cstdint>

namespace rollpack {

// Differs from batch to batch, so that a resumed run replays nothing, and keeps the runs of nearby
// seeds apart.
inline uint64_t SeedFor(int64_t run_seed, int64_t batch) {
  return static_cast<uint64_t>(run_seed) * 0x9e3779b97f4a7c15 + static_cast<uint64_t>(batch);
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_SEEDS_H_
