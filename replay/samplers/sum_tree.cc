#include "replay/samplers/sum_tree.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numeric>

namespace rollpack {
namespace {

constexpr double kNone = std::numeric_limits<double>::infinity();
constexpr size_t kAhead = 16;  // How many nodes ahead a pass prefetches.

// Combines a node's eight children in pairs, which makes a shorter dependency chain than combining
// them one after the other.
template <typename Combine>
double Reduce(const double* x, Combine combine) {
  return combine(combine(combine(x[0], x[4]), combine(x[2], x[6])),
                 combine(combine(x[1], x[5]), combine(x[3], x[7])));
}

}  // namespace

SumTree::SumTree(int64_t leaves) {
  for (int64_t nodes = leaves; sums_.size() < 2 || nodes > 0;) {
    const int64_t parents = (nodes + kFanOut - 1) / kFanOut;
    minima_.emplace_back(sums_.empty() ? 0 : parents * kFanOut, kNone);
    sums_.emplace_back(parents * kFanOut, 0.0);
    nodes = nodes == 1 && sums_.size() > 1 ? 0 : parents;
  }
}

void SumTree::Set(int64_t leaf, double mass) {
  constexpr size_t kMaxStale = 1 << 16;
  sums_.front()[leaf] = mass;
  if (stale_.empty() || stale_.back() != leaf / kFanOut) stale_.push_back(leaf / kFanOut);
  if (stale_.size() == kMaxStale) Refresh();
}

void SumTree::Refresh() {
  for (size_t level = 1; level < sums_.size() && !stale_.empty(); ++level) {
    const LargeVector<double>& below = sums_[level - 1];
    const LargeVector<double>& least_below = level == 1 ? below : minima_[level - 1];
    // Near the root, many changes share a node, and recomputing the whole level is cheaper.
    if (const size_t nodes = below.size() / kFanOut; nodes < stale_.size()) {
      stale_.resize(nodes);
      std::iota(stale_.begin(), stale_.end(), 0);
    }
    for (size_t i = 0; i < stale_.size(); ++i) {
      if (i + kAhead < stale_.size()) {
        __builtin_prefetch(&below[stale_[i + kAhead] * kFanOut]);
        __builtin_prefetch(&least_below[stale_[i + kAhead] * kFanOut]);
      }
      const int64_t node = stale_[i];
      sums_[level][node] = Reduce(&below[node * kFanOut], std::plus());
      std::array<double, kFanOut> least{};
      std::copy_n(&least_below[node * kFanOut], kFanOut, least.begin());
      for (double& value : least) value = value > 0 ? value : kNone;
      minima_[level][node] = Reduce(least.data(), [](double a, double b) { return a < b ? a : b; });
      stale_[i] = node / kFanOut;
    }
    stale_.erase(std::unique(stale_.begin(), stale_.end()), stale_.end());
  }
  stale_.clear();
}

double SumTree::Total() {
  Refresh();
  return sums_.back()[0];
}

double SumTree::MinPositive() {
  Refresh();
  return minima_.back()[0];
}

// All targets descend the tree together, one level at a time, so that their cache misses overlap.
void SumTree::Find(std::span<double> targets, std::span<int64_t> leaves) {
  Refresh();
  std::ranges::fill(leaves, 0);
  for (size_t level = sums_.size() - 1; level > 0; --level) {
    const LargeVector<double>& below = sums_[level - 1];
    for (size_t i = 0; i < targets.size(); ++i) {
      if (i + kAhead < targets.size()) __builtin_prefetch(&below[leaves[i + kAhead] * kFanOut]);
      const double* const children = &below[leaves[i] * kFanOut];
      std::array<double, kFanOut> before;
      double sum = 0;
      int64_t child = 0;
      for (int64_t k = 0; k < kFanOut; ++k) {
        before[k] = sum;
        sum += children[k];
        child += sum <= targets[i] ? 1 : 0;
      }
      // A target equal to the total, or a rounding error, can pass every child. Take the last child
      // that has any mass.
      if (child == kFanOut) {
        for (child = kFanOut - 1; children[child] == 0;) --child;
      }
      targets[i] -= before[child];
      leaves[i] = leaves[i] * kFanOut + child;
    }
  }
}

}  // namespace rollpack
