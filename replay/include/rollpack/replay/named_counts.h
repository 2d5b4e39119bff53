// A buffer's counts, by the names that users see.
#ifndef ROLLPACK_REPLAY_NAMED_COUNTS_H_
#define ROLLPACK_REPLAY_NAMED_COUNTS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "rollpack/replay_options.h"

namespace rollpack {

inline std::vector<std::pair<const char*, int64_t>> NamedCounts(const ReplayStats& stats) {
  return {{"size", stats.size},
          {"bytes", stats.bytes},
          {"added", stats.added},
          {"evicted", stats.evicted},
          {"delivered", stats.delivered},
          {"stalled", stats.stalled},
          {"unfinished", stats.unfinished},
          {"skipped", stats.skipped},
          {"windows_ready", stats.windows_ready},
          {"windows_completed", stats.windows_completed},
          {"windows_sampled", stats.windows_sampled},
          {"stale_updates", stats.stale_updates},
          {"batches", stats.batches},
          {"batch_transfers", stats.batch_transfers},
          {"batch_bytes", stats.batch_bytes},
          {"arriving", stats.arriving},
          {"refused_calls", stats.refused_calls},
          {"get_transfers", stats.get_transfers},
          {"removed", stats.removed},
          {"evicted_early", stats.evicted_early},
          {"undrawable", stats.undrawable},
          {"ignored_priorities", stats.ignored_priorities}};
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_NAMED_COUNTS_H_
