// Adds rewards up into episodes.
#ifndef ROLLPACK_SERVICE_EPISODE_LOG_H_
#define ROLLPACK_SERVICE_EPISODE_LOG_H_

#include <deque>
#include <vector>

#include "rollpack/env_spec.h"
#include "service/group.h"

namespace rollpack {

// Single-threaded.
class EpisodeLog {
 public:
  // Follows the group's latest Act, whose rows are of `observation`.
  void Observe(const Spec& observation, Group& group);
  // The episodes that ended since the last call; the latest 65,536 at most.
  std::vector<Episode> Take();

 private:
  std::deque<Episode> ended_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_EPISODE_LOG_H_
