#include "rollpack/learner/tree_search.h"

#include "learner/compute/launcher.h"
#include "learner/kernels/search_trees.h"

namespace rollpack {
namespace {

template <typename Kernel, typename... Members>
absl::Status LaunchOnTrees(const TreeSearch& search, const Members&... members) {
  const std::shared_ptr<void> current = search.device->MakeCurrent();
  return Launcher(search.device, search.stream)
      .Launch(Kernel{Trees(search.options, search.memory, search.noise), members...},
              Launcher::TeamsFor(search.options.trees));
}

}  // namespace

int64_t TreeSearch::BytesFor(const TreeOptions& options) { return Trees::BytesFor(options); }

absl::Status TreeSearch::Start(const Predictions& roots) const {
  return LaunchOnTrees<ExpandNodes>(*this, 0, roots, Transitions{});
}

absl::Status TreeSearch::Select(int32_t simulation, int64_t* states, int64_t* actions) const {
  return LaunchOnTrees<SelectLeaves>(*this, simulation, states, actions);
}

absl::Status TreeSearch::Expand(int32_t simulation, const Predictions& leaves,
                                const Transitions& transitions) const {
  return LaunchOnTrees<ExpandNodes>(*this, simulation + 1, leaves, transitions);
}

absl::Status TreeSearch::Finish(const SearchResults& results) const {
  return LaunchOnTrees<FinishTrees>(*this, results);
}

}  // namespace rollpack
