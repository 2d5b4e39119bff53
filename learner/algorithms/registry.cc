// The list of algorithms.

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "rollpack/learner/algorithm_spec.h"

namespace rollpack {

// To add an algorithm, add a line here. For the name Xyz, its file defines DefineXyz.
// clang-format off
#define ROLLPACK_ALGORITHMS(Register) \
  Register(Ppo)                       \
  Register(Dqn)                       \
  Register(Sac)                       \
  Register(Regret)                    \
  Register(Search)
// clang-format on

#define DECLARE_DEFINITION(Name) AlgorithmDefinition Define##Name();
#define LIST_DEFINITION(Name) Define##Name(),

ROLLPACK_ALGORITHMS(DECLARE_DEFINITION)

std::span<const AlgorithmDefinition> AllAlgorithms() {
  static const std::array all = {ROLLPACK_ALGORITHMS(LIST_DEFINITION)};
  return all;
}

const AlgorithmDefinition& FindAlgorithm(const std::string& name) {
  return *std::ranges::find(AllAlgorithms(), name, &AlgorithmDefinition::name);
}

}  // namespace rollpack
