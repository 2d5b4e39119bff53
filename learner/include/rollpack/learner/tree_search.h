// Tree search for a caller who has its own dynamics, and keeps the states of the nodes.
#ifndef ROLLPACK_LEARNER_TREE_SEARCH_H_
#define ROLLPACK_LEARNER_TREE_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include <absl/status/status.h>

#include "rollpack/device.h"
#include "rollpack/learner/search_arrays.h"

namespace rollpack {

// Call Start, then Select and Expand for each simulation in turn, and then Finish. Every pointer is
// to the device's memory. On a GPU each call queues one kernel on the stream, and waits for
// nothing.
struct TreeSearch {
  static int64_t BytesFor(const TreeOptions& options);

  absl::Status Start(const Predictions& roots) const;
  // Writes the action to try in each tree, and where its state is: in an array of states
  // [simulations + 1, trees], the roots come first, and then the results of each simulation.
  absl::Status Select(int32_t simulation, int64_t* states, int64_t* actions) const;
  absl::Status Expand(int32_t simulation, const Predictions& leaves,
                      const Transitions& transitions) const;
  absl::Status Finish(const SearchResults& results) const;

  TreeOptions options;
  std::shared_ptr<Device> device;
  Stream stream;
  std::byte* memory;   // BytesFor(options) bytes, of any content.
  const float* noise;  // [trees, actions]: Gumbel noise for the roots, or zeros.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TREE_SEARCH_H_
