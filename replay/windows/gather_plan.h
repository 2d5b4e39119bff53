// Says which stored rows fill each field of a batch.
#ifndef ROLLPACK_REPLAY_WINDOWS_GATHER_PLAN_H_
#define ROLLPACK_REPLAY_WINDOWS_GATHER_PLAN_H_

#include <cstdint>
#include <vector>

#include "rollpack/spec.h"

namespace rollpack {

// The rows of a batch are given as one or more lists of slots, end to end. An n-step batch has two
// lists: first steps, for `obs`, and last steps, for `next_obs`. Every other batch has one.
struct GatherPlan {
  // A field that is copied from the store. It has the same position in the spec and in the batch.
  struct Fetch {
    size_t field = 0;
    int64_t list = 0;  // The list that names its rows.
  };

  Spec batch;
  std::vector<Fetch> fetches;  // In the order of the fields.
  // The batch's other fields, such as ids and n-step returns. The host computes them, so they are
  // the same to the last bit on every route.
  std::vector<Field> computed_fields;
  int64_t lists = 1;
  int64_t length = 1;  // How many slots each window has in each list.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_WINDOWS_GATHER_PLAN_H_
