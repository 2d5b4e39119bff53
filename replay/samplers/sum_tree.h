// A sum tree, for drawing leaves with probability proportional to their masses.
#ifndef ROLLPACK_REPLAY_SAMPLERS_SUM_TREE_H_
#define ROLLPACK_REPLAY_SAMPLERS_SUM_TREE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "replay/store/large_vector.h"

namespace rollpack {

// A node's children fill one cache line. Parents are recomputed from their children, never adjusted
// by differences, so rounding errors cannot accumulate and the tree depends on its leaves alone.
// Parents are recomputed lazily, once for many changes, when the tree is next read.
class SumTree {
 public:
  explicit SumTree(int64_t leaves);

  double mass(int64_t leaf) const { return sums_.front()[leaf]; }
  // `mass` is finite and not negative.
  void Set(int64_t leaf, double mass);

  double Total();
  // The least mass above 0.
  double MinPositive();
  // Lays the leaves' masses end to end from 0 to Total(), and finds the leaf in which each target
  // falls. Never finds a leaf of mass 0. Total() must be above 0. Overwrites `targets`.
  void Find(std::span<double> targets, std::span<int64_t> leaves);

 private:
  static constexpr int64_t kFanOut = 8;

  void Refresh();

  // The sum and the least positive mass under each node, by level, with the leaves first.
  // `minima_[0]` is empty, as the leaves serve as their own minima.
  std::vector<LargeVector<double>> sums_;
  std::vector<LargeVector<double>> minima_;
  std::vector<int64_t> stale_;  // Parents of changed leaves.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLERS_SUM_TREE_H_
