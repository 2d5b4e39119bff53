// Divides a batch into the parts and moves that the unpack kernel carries out (kernels/unpack.h).
#ifndef ROLLPACK_REPLAY_FEED_UNPACK_PLAN_H_
#define ROLLPACK_REPLAY_FEED_UNPACK_PLAN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "replay/kernels/unpack.h"
#include "replay/store/store.h"
#include "replay/windows/gather_plan.h"
#include "rollpack/block.h"

namespace rollpack {

struct UnpackPlan {
  // Plans for batches with the layout of `batch`. The kernel will find the computed fields laid out
  // as in a block whose spec is `computed_fields`.
  static UnpackPlan Create(const Store& store, const GatherPlan& gather_plan, const Block& batch,
                           const Spec& computed_fields);

  // The size of the plan as the kernel reads it: the parts, followed by the moves.
  int64_t bytes() const {
    return std::ssize(std::as_bytes(std::span(parts))) +
           std::ssize(std::as_bytes(std::span(moves)));
  }

  std::vector<UnpackPart> parts;
  std::vector<UnpackMove> moves;
  int64_t tiles = 0;
  int64_t stored_bytes = 0;  // How many bytes of rows and frames the kernel reads for one batch.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FEED_UNPACK_PLAN_H_
