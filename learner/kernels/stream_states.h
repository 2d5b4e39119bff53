// Moves a memory's states between a table, which has a row for each stream, and a request's rows.
#ifndef ROLLPACK_LEARNER_KERNELS_STREAM_STATES_H_
#define ROLLPACK_LEARNER_KERNELS_STREAM_STATES_H_

#include <cstdint>

#include "learner/compute/kernel.h"

namespace rollpack {

struct MoveStreamStates {
  bool stores;  // Whether `after` goes to the table. Otherwise the table goes to both arrays.
  int64_t rows;
  int64_t size;
  const int64_t* streams;  // A row of stream -1 starts from zeros, and its state is not kept.
  const bool* is_first;
  float* table;
  float* before;
  float* after;  // The module replaces this with the state after the step.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    for (int64_t row = team.index(); row < rows; row += team.count()) {
      const int64_t stream = streams[row];
      const bool continues = stream >= 0 && !is_first[row];
      for (int64_t i = team.rank(), at = row * size; i < size; i += team.size()) {
        if (!stores) before[at + i] = after[at + i] = continues ? table[stream * size + i] : 0;
        if (stores && stream >= 0) table[stream * size + i] = after[at + i];
      }
    }
  }
};
ROLLPACK_KERNEL(MoveStreamStates);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_STREAM_STATES_H_
