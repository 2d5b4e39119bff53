// Cuts a batch into the parts and moves that unpack.h carries out.
#ifndef ROLLPACK_REPLAY_UNPACK_PLAN_H_
#define ROLLPACK_REPLAY_UNPACK_PLAN_H_

#include <cstdint>
#include <vector>

#include "replay/recipe.h"
#include "replay/store.h"
#include "replay/unpack.h"
#include "rollpack/block.h"

namespace rollpack {

struct UnpackPlan {
  // For batches laid out as `batch`, whose notes are fields of `ticket`.
  static UnpackPlan Create(const Store& store, const Recipe& recipe, const Block& batch,
                           const Block& ticket);

  std::vector<UnpackPart> parts;
  std::vector<UnpackMove> moves;
  int64_t tiles = 0;
  int64_t stored_bytes = 0;  // What one batch reads of rows and frames.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_UNPACK_PLAN_H_
