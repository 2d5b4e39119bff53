// How the rows of a store become one kind of batch.
#ifndef ROLLPACK_REPLAY_RECIPE_H_
#define ROLLPACK_REPLAY_RECIPE_H_

#include <cstdint>
#include <vector>

#include "rollpack/spec.h"

namespace rollpack {

// A batch is ordered with `lists` lists of slots, end to end, each of `length` for each window.
struct Recipe {
  // A stored field, which has the same position in the batch, and the list that names its rows.
  struct Fetch {
    size_t field = 0;
    int64_t list = 0;
  };

  Spec batch;
  std::vector<Fetch> fetches;  // In the order of the fields.
  // The batch's other fields, such as ids and n-step returns. The host works them out, so they are
  // the same to the last bit on every route.
  std::vector<Field> notes;
  int64_t lists = 1;
  int64_t length = 1;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_RECIPE_H_
