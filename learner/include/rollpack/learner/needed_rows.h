// A number of rows that only the device knows.
#ifndef ROLLPACK_LEARNER_NEEDED_ROWS_H_
#define ROLLPACK_LEARNER_NEEDED_ROWS_H_

#include <cstdint>

#include "rollpack/replay/host_device.h"

namespace rollpack {

// Says that only some leading rows of a block are needed. The count lies in the device's memory,
// so it may differ between the replays of one graph.
struct NeededRows {
  const int32_t* count = nullptr;  // Null if every row is needed.
  int64_t skipped = 0;             // How many of the counted rows come before this block.

  // How many of a block's `rows` rows are needed. Call on the device.
  ROLLPACK_HOST_DEVICE int64_t Of(int64_t rows) const {
    if (count == nullptr) return rows;
    const int64_t left = *count - skipped;
    return left < 0 ? 0 : left < rows ? left : rows;
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NEEDED_ROWS_H_
