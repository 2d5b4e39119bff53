// The settings of a tree search, and the arrays that go into it and come out of it.
#ifndef ROLLPACK_LEARNER_SEARCH_ARRAYS_H_
#define ROLLPACK_LEARNER_SEARCH_ARRAYS_H_

#include <cstdint>

namespace rollpack {

struct TreeOptions {
  int32_t trees;
  int32_t actions;
  int32_t simulations;
  int32_t considered;  // The most actions that sequential halving starts with at a root.
  float value_scale;   // How strongly the values that the search finds outweigh the prior.
};

// What a network says about one node of each tree.
struct Predictions {
  const float* logits;  // [trees, actions], with rows `logit_stride` apart.
  int32_t logit_stride;
  const float* values;  // [trees], `value_stride` apart.
  int32_t value_stride;
  const bool* mask;  // [trees, actions]. Null if every action is legal.
  bool values_need_tanh = false;
};

// For each tree, the move that led to a new node. The move is worth reward + discount x the node's
// value. So a negative discount means that the opponent moves next, and 0 that the episode is over.
struct Transitions {
  float* rewards;
  float* discounts;
};

// Each array has a row for each tree.
struct SearchResults {
  int64_t* actions;       // The action to play. May be null.
  float* choices;         // [trees, actions]: the same action, one-hot. May be null.
  float* action_weights;  // [trees, actions]: the improved policy.
  float* values;          // The root's value under the improved policy.
  int32_t* visits;        // [trees, actions]. May be null.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_SEARCH_ARRAYS_H_
