// Lays the steps of padded episodes end to end, so that a network need not compute the padding.
#ifndef ROLLPACK_LEARNER_LOSSES_EPISODE_PACKING_H_
#define ROLLPACK_LEARNER_LOSSES_EPISODE_PACKING_H_

#include <cstdint>

#include "learner/compute/kernel.h"

namespace rollpack {

// Where the used steps of an episode lie among the packed rows.
struct PackedEpisode {
  int32_t first_row;
  int32_t steps;
};

// One team runs this. The rows start where the first of `episodes` starts in the padded batch.
struct PackEpisodes {
  Team::Range episodes;
  int64_t length;
  const float* used;      // [all episodes, length]. An episode's used steps come first.
  PackedEpisode* packed;  // [all episodes]
  int32_t* sources;       // For each packed row, its step in the padded batch.
  int32_t* end_row;       // Receives the row after the last.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const Team::Range own = team.ThreadsPart(episodes.end - episodes.begin);
    int32_t steps = 0;
    for (int64_t i = episodes.begin + own.begin; i < episodes.begin + own.end; ++i) {
      int32_t count = 0;
      while (count < length && used[i * length + count] != 0) ++count;
      steps += packed[i].steps = count;
    }
    const Team::Sums sums = team.Scan(steps);
    const auto start = static_cast<int32_t>(episodes.begin * length);
    int32_t row = start + static_cast<int32_t>(sums.before);
    for (int64_t i = episodes.begin + own.begin; i < episodes.begin + own.end; ++i) {
      packed[i].first_row = row;
      for (int32_t t = 0; t < packed[i].steps; ++t)
        sources[row++] = static_cast<int32_t>(i * length + t);
    }
    if (team.is_first_thread()) *end_row = start + static_cast<int32_t>(sums.total);
  }
};
ROLLPACK_KERNEL(PackEpisodes);

// Zeroes the rows from `first_row` to `*end_row`.
struct ClearPackedRows {
  float* values;
  int64_t width;
  int64_t first_row;
  const int32_t* end_row;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split((*end_row - first_row) * width,
               [to = values + first_row * width](int64_t i) { to[i] = 0; });
  }
};
ROLLPACK_KERNEL(ClearPackedRows);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LOSSES_EPISODE_PACKING_H_
