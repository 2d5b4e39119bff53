// Finds a leaf in proportion to its mass.
#ifndef ROLLPACK_REPLAY_SUM_TREE_H_
#define ROLLPACK_REPLAY_SUM_TREE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "replay/large_vector.h"

namespace rollpack {

// A node's children fill one cache line. Parents are recomputed from their children, never
// adjusted by differences, so the tree cannot drift and depends on its leaves alone. That happens
// once for many changes, when the tree is next read.
class SumTree {
 public:
  explicit SumTree(int64_t leaves);

  double mass(int64_t leaf) const { return sums_.front()[leaf]; }
  // `mass` is finite and not negative.
  void Set(int64_t leaf, double mass);

  double Total();
  // The least mass above 0.
  double Least();
  // For each target from 0 to Total(), the leaf whose share of that range holds it. Never a leaf
  // of mass 0. Needs a total above 0, and overwrites the targets.
  void Find(std::span<double> targets, std::span<int64_t> leaves);

 private:
  static constexpr int64_t kFanOut = 8;

  void Refresh();

  // By level, leaves first. The leaves serve as their own minima.
  std::vector<LargeVector<double>> sums_;
  std::vector<LargeVector<double>> minima_;
  std::vector<int64_t> stale_;  // Parents of changed leaves.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SUM_TREE_H_
