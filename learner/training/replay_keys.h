// What the algorithms that train from replay share: how their keys size and pace the buffer.
#ifndef ROLLPACK_LEARNER_TRAINING_REPLAY_KEYS_H_
#define ROLLPACK_LEARNER_TRAINING_REPLAY_KEYS_H_

#include <cstdint>
#include <string>

#include <absl/status/status.h>

#include "rollpack/learner/config.h"
#include "rollpack/replay_options.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// Rows that wait for the rest of their window take room, and cannot be sampled.
inline absl::Status CheckCapacity(const Config& config, int64_t capacity, int64_t min_size,
                                  int64_t window_rows) {
  const int64_t waiting = config.total_envs() * window_rows;
  if (capacity - waiting >= min_size) return absl::OkStatus();
  const std::string& section = config.learner.algorithm;
  return Invalid(section, ".capacity: got ", capacity, ", but it must hold ", section,
                 ".min_size (", min_size, ") and ", window_rows, " rows for each environment (",
                 waiting, ")");
}

// `samples_per_insert` and `min_size` count windows, of which a batch has `windows`.
inline RateLimit LimiterFor(const Config& config, double samples_per_insert, int64_t min_size,
                            int64_t windows) {
  // Either side may run this far ahead: many batches, and a few steps of every environment.
  return {samples_per_insert, min_size,
          static_cast<double>(16 * windows) +
              samples_per_insert * static_cast<double>(4 * config.total_envs())};
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_REPLAY_KEYS_H_
