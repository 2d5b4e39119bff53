// A batch of search trees in flat arrays, and the steps of Gumbel search (Danihelka et al., "Policy
// improvement by planning with Gumbel", 2022). One thread works on one tree.
#ifndef ROLLPACK_LEARNER_KERNELS_SEARCH_TREES_H_
#define ROLLPACK_LEARNER_KERNELS_SEARCH_TREES_H_

#include <cstddef>
#include <cstdint>

#include "learner/kernels/mlp.h"
#include "rollpack/learner/search_arrays.h"

namespace rollpack {

// Node 0 of a tree is its root, and simulation `s` adds node `s` + 1.
class Trees {
 public:
  // An action of a node.
  struct Leaf {
    int32_t node;
    int32_t action;
  };

  static int64_t BytesFor(const TreeOptions& options) {
    const int64_t node_bytes = sizeof(Node) + options.actions * sizeof(Edge);
    return int64_t{options.trees} * (options.simulations + 1) * node_bytes;
  }

  // `memory` has BytesFor(options) bytes, of any content. `noise` is [trees, actions], and holds
  // the Gumbel noise that is added to the roots' logits.
  Trees(const TreeOptions& options, std::byte* memory, const float* noise)
      : options_(options),
        nodes_(reinterpret_cast<Node*>(memory)),
        edges_(
            reinterpret_cast<Edge*>(nodes_ + int64_t{options.trees} * (options.simulations + 1))),
        noise_(noise) {}

  ROLLPACK_HOST_DEVICE const TreeOptions& options() const { return options_; }

  // Gives a node its priors and its value, and no children.
  ROLLPACK_HOST_DEVICE void Expand(int64_t tree, int32_t number, const Predictions& given) const {
    const float* const logits = given.logits + tree * given.logit_stride;
    Edge* const edges = EdgesOf(tree, number);
    float highest = kIllegal;
    for (int32_t a = 0; a < options_.actions; ++a) {
      const bool is_legal = given.mask == nullptr || given.mask[tree * options_.actions + a];
      edges[a] = {is_legal ? Max(logits[a], kIllegal) : kIllegal, 0, 0};
      highest = Max(highest, edges[a].logit);
    }
    float sum = 0;
    for (int32_t a = 0; a < options_.actions; ++a)
      sum += edges[a].prior = edges[a].is_legal() ? Max(expf(edges[a].logit - highest), kTiny) : 0;
    float value = given.values[tree * given.value_stride];
    if (given.values_need_tanh) value = Activate(Activation::kTanh, value);
    Node& node = NodesOf(tree)[number];
    // A logit that is NaN must reach the result, as such a value does.
    node.predicted_value = node.mean_value = value + 0 * sum;
    node.visits = node.first_child = 0;
    SumUntried(edges, node);
  }

  // Walks down from the root, to an action that has not been tried, or after which none can follow.
  ROLLPACK_HOST_DEVICE Leaf Select(int64_t tree, int32_t simulation) const {
    Node* const nodes = NodesOf(tree);
    Leaf leaf = {0, BestAtRoot(tree, VisitsDue(tree, simulation))};
    int32_t child = EdgesOf(tree, 0)[leaf.action].child;
    while (child != 0 && nodes[child].goes_on()) {
      leaf.node = child;
      child = FurthestBehind(nodes, nodes[leaf.node], EdgesOf(tree, leaf.node));
      leaf.action = child != 0 ? nodes[child].from.action : nodes[leaf.node].best_untried;
    }
    return nodes[simulation + 1].from = leaf;
  }

  // Hangs the simulation's expanded node under its leaf, and adds its value to every node above. If
  // the leaf has a child already, nothing follows that child, and it gets another visit instead.
  ROLLPACK_HOST_DEVICE void BackUp(int64_t tree, int32_t simulation, float reward,
                                   float discount) const {
    Node* const nodes = NodesOf(tree);
    Node& added = nodes[simulation + 1];
    Node& parent = nodes[added.from.node];
    Edge* const edges = EdgesOf(tree, added.from.node);
    Edge& edge = edges[added.from.action];
    if (edge.child != 0) {
      ++nodes[edge.child].visits;
    } else {
      added.reward = reward;
      added.discount = discount;
      added.prior = edge.prior;
      added.next_sibling = parent.first_child;
      parent.first_child = edge.child = simulation + 1;
      SumUntried(edges, parent);
    }
    float value = nodes[edge.child].mean_value;
    for (Node* node = nodes + edge.child; node != nodes;) {
      value = node->ForParent(value);
      node = nodes + node->from.node;
      node->mean_value += (value - node->mean_value) / static_cast<float>(++node->visits + 1);
    }
  }

  ROLLPACK_HOST_DEVICE void Finish(int64_t tree, const SearchResults& out) const {
    const Node* const nodes = NodesOf(tree);
    const Edge* const edges = EdgesOf(tree, 0);
    const Completion values = Complete(nodes, nodes[0]);
    const int32_t best = BestAtRoot(tree, values.most_visits);
    float* const weights = out.action_weights + tree * options_.actions;
    float highest = kIllegal;
    for (int32_t a = 0; a < options_.actions; ++a) {
      weights[a] = edges[a].logit + values.Sigma(values.Of(nodes, edges[a]));
      highest = Max(highest, weights[a]);
    }
    float sum = 0;
    for (int32_t a = 0; a < options_.actions; ++a)
      sum += weights[a] = edges[a].is_legal() ? expf(weights[a] - highest) : 0;
    float value = 0;
    for (int32_t a = 0; a < options_.actions; ++a) {
      const int64_t at = tree * options_.actions + a;
      weights[a] /= Max(sum, 1.0F);
      value += weights[a] * values.Of(nodes, edges[a]);
      if (out.choices != nullptr) out.choices[at] = a == best ? 1 : 0;
      if (out.visits != nullptr) out.visits[at] = VisitsOf(nodes, edges[a]);
    }
    out.values[tree] = value;
    if (out.actions != nullptr) out.actions[tree] = best;
  }

 private:
  static constexpr float kIllegal = -1e30F;  // The logit of an illegal action.
  static constexpr float kTiny = 1e-30F;     // The least prior of a legal action.
  static constexpr float kVisitOffset = 50;  // The paper's c_visit.

  // An action of a node. Priors are not normalized: the highest of a node's is 1.
  struct Edge {
    float logit;
    float prior;
    int32_t child;  // 0 until the action has been tried.

    ROLLPACK_HOST_DEVICE bool is_legal() const { return logit != kIllegal; }
  };

  // Most nodes have tried one or two actions, and the search treats all the others alike. So a node
  // lists its children and sums up the rest, and a walk down the tree reads no other actions.
  struct Node {
    float predicted_value;
    float mean_value;  // Of the prediction, and of every simulation that went through this node.
    int32_t visits;    // After the simulation that added the node.
    int32_t first_child;
    int32_t next_sibling;
    int32_t best_untried;  // The untried legal action with the highest prior, or -1.
    float untried_prior;   // Summed over the untried actions.
    // The move that leads here.
    Leaf from;
    float prior;
    float reward;
    float discount;
    float weight;  // Scratch: the move's weight in its parent's improved policy.

    ROLLPACK_HOST_DEVICE bool goes_on() const {
      return discount != 0 && (first_child != 0 || best_untried >= 0);
    }
    // A network's value for a finished episode may be anything, even NaN.
    ROLLPACK_HOST_DEVICE float ForParent(float value) const {
      return discount == 0 ? reward : reward + discount * value;
    }
    ROLLPACK_HOST_DEVICE float q() const { return ForParent(mean_value); }
  };

  // The paper's completed values of one node's actions.
  struct Completion {
    float untried;  // A mix of the node's prediction and of the tried actions' values.
    float highest;  // Among the legal actions.
    float scale;
    int32_t most_visits;

    ROLLPACK_HOST_DEVICE float Of(const Node* nodes, const Edge& edge) const {
      return edge.child != 0 ? nodes[edge.child].q() : untried;
    }
    // What a value adds to its action's logit in the improved policy. It is at most 0.
    ROLLPACK_HOST_DEVICE float Sigma(float q) const { return scale * (q - highest); }
  };

  ROLLPACK_HOST_DEVICE Node* NodesOf(int64_t tree) const {
    return nodes_ + tree * (options_.simulations + 1);
  }
  ROLLPACK_HOST_DEVICE Edge* EdgesOf(int64_t tree, int32_t node) const {
    return edges_ + (tree * (options_.simulations + 1) + node) * options_.actions;
  }
  static ROLLPACK_HOST_DEVICE int32_t VisitsOf(const Node* nodes, const Edge& edge) {
    return edge.child != 0 ? nodes[edge.child].visits + 1 : 0;
  }

  ROLLPACK_HOST_DEVICE void SumUntried(const Edge* edges, Node& node) const {
    int32_t best = -1;
    float highest = 0;
    float sum = 0;
    for (int32_t a = 0; a < options_.actions; ++a) {
      const float prior = edges[a].child == 0 ? edges[a].prior : 0;
      best = prior > highest ? a : best;
      highest = Max(highest, prior);
      sum += prior;
    }
    node.best_untried = best;
    node.untried_prior = sum;
  }

  // Sigma stretches the values to a range of value_scale x (kVisitOffset + the most visits).
  ROLLPACK_HOST_DEVICE Completion Complete(const Node* nodes, const Node& node) const {
    float tried_prior = 0;
    float tried_value = 0;
    float low = INFINITY;
    float high = -INFINITY;
    int32_t tried = 0;
    int32_t most_visits = 0;
    for (int32_t at = node.first_child; at != 0; at = nodes[at].next_sibling, ++tried) {
      const float q = nodes[at].q();
      tried_prior += nodes[at].prior;
      tried_value += nodes[at].prior * q;
      low = Min(q, low);
      high = Max(q, high);
      most_visits = Max(most_visits, nodes[at].visits + 1);
    }
    const auto visits = static_cast<float>(node.visits);
    const float mix =
        (node.predicted_value + visits * tried_value / Max(tried_prior, kTiny)) / (visits + 1);
    const float range = tried < options_.actions ? Max(mix, high) - Min(mix, low) : high - low;
    return {
        mix, node.best_untried >= 0 || tried == 0 ? Max(mix, high) : high,
        options_.value_scale * (kVisitOffset + static_cast<float>(most_visits)) / Max(range, 1e-8F),
        most_visits};
  }

  // Below the root, a simulation takes the action whose share of the visits is furthest behind the
  // improved policy. Returns that action's child, or 0 for the best untried action.
  ROLLPACK_HOST_DEVICE int32_t FurthestBehind(Node* nodes, const Node& node,
                                              const Edge* edges) const {
    if (node.first_child == 0) return 0;
    const Completion values = Complete(nodes, node);
    const auto factor = [&](float q) { return q == values.highest ? 1 : expf(values.Sigma(q)); };
    const float untried_factor = node.best_untried >= 0 ? factor(values.untried) : 0;
    float sum = node.untried_prior * untried_factor;
    for (int32_t at = node.first_child; at != 0; at = nodes[at].next_sibling)
      sum += nodes[at].weight = nodes[at].prior * factor(nodes[at].q());
    // Each score is multiplied by `sum`.
    const float per_visit = sum / static_cast<float>(node.visits + 1);
    int32_t best = node.best_untried >= 0 ? 0 : node.first_child;
    float highest =
        node.best_untried >= 0 ? edges[node.best_untried].prior * untried_factor : -INFINITY;
    for (int32_t at = node.first_child; at != 0; at = nodes[at].next_sibling) {
      const float score = nodes[at].weight - per_visit * static_cast<float>(nodes[at].visits + 1);
      best = score > highest ? at : best;
      highest = Max(highest, score);
    }
    return best;
  }

  // Sequential halving visits the remaining actions in rounds, and drops the worse half after each
  // phase. Returns how many visits an action must have had, to be a candidate for this simulation.
  ROLLPACK_HOST_DEVICE int32_t VisitsDue(int64_t tree, int32_t simulation) const {
    int32_t remaining = 0;
    for (int32_t a = 0; a < options_.actions && remaining < options_.considered; ++a)
      remaining += EdgesOf(tree, 0)[a].is_legal() ? 1 : 0;
    if (remaining <= 1) return simulation;
    int32_t phases = 1;
    while ((1 << phases) < remaining) ++phases;
    for (int32_t visits = 0;; remaining = Max(remaining / 2, 2)) {
      const int32_t rounds = Max(options_.simulations / (phases * remaining), 1);
      if (simulation < rounds * remaining) return visits + simulation / remaining;
      simulation -= rounds * remaining;
      visits += rounds;
    }
  }

  // Of the root's legal actions with this many visits, the first with the best noise + logit +
  // sigma(q). Action 0 if there is none.
  ROLLPACK_HOST_DEVICE int32_t BestAtRoot(int64_t tree, int32_t visits) const {
    const Node* const nodes = NodesOf(tree);
    const Edge* const edges = EdgesOf(tree, 0);
    const Completion values = Complete(nodes, nodes[0]);
    int32_t best = -1;
    float highest = 0;
    for (int32_t a = 0; a < options_.actions; ++a) {
      if (!edges[a].is_legal() || VisitsOf(nodes, edges[a]) != visits) continue;
      const float score = noise_[tree * options_.actions + a] + edges[a].logit +
                          values.Sigma(values.Of(nodes, edges[a]));
      const bool is_better = best < 0 || score > highest;
      best = is_better ? a : best;
      highest = is_better ? score : highest;
    }
    return Max(best, 0);
  }

  TreeOptions options_;
  Node* nodes_;  // [trees, simulations + 1]
  Edge* edges_;  // [trees, simulations + 1, actions]
  const float* noise_;
};

// Expands node `node` of every tree. For any node but the root, also backs its value up.
struct ExpandNodes {
  Trees trees;
  int32_t node;
  Predictions predictions;
  Transitions transitions;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(trees.options().trees, [&](int64_t tree) {
      trees.Expand(tree, node, predictions);
      if (node > 0)
        trees.BackUp(tree, node - 1, transitions.rewards[tree], transitions.discounts[tree]);
    });
  }
};
ROLLPACK_KERNEL(ExpandNodes);

struct SelectLeaves {
  Trees trees;
  int32_t simulation;
  int64_t* nodes;  // Receives each leaf's node x the number of trees + its tree.
  int64_t* actions;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(trees.options().trees, [&](int64_t tree) {
      const Trees::Leaf leaf = trees.Select(tree, simulation);
      nodes[tree] = int64_t{leaf.node} * trees.options().trees + tree;
      actions[tree] = leaf.action;
    });
  }
};
ROLLPACK_KERNEL(SelectLeaves);

struct FinishTrees {
  Trees trees;
  SearchResults results;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(trees.options().trees, [&](int64_t tree) { trees.Finish(tree, results); });
  }
};
ROLLPACK_KERNEL(FinishTrees);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_SEARCH_TREES_H_
