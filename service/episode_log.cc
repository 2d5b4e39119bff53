#include "service/episode_log.h"

#include <utility>

namespace rollpack {

void EpisodeLog::Observe(const Spec& observation, Group& group) {
  constexpr size_t kMostKept = 1 << 16;
  const std::optional<size_t> player = observation.Find(fields::kPlayer);
  for (int64_t env = 0; env < group.steps(); ++env) {
    const bool second_moved =
        player &&
        group.previous_observations[env * observation.row_bytes() + observation.offset(*player)] !=
            0;
    Episode& episode = group.episodes[env];
    episode.total_reward += second_moved ? -group.rewards[env] : group.rewards[env];
    ++episode.length;
    if (!group.Ended(env)) continue;
    ended_.push_back(std::exchange(episode, {}));
    if (ended_.size() > kMostKept) ended_.pop_front();
  }
}

std::vector<Episode> EpisodeLog::Take() {
  std::vector<Episode> taken(ended_.begin(), ended_.end());
  ended_.clear();
  return taken;
}

}  // namespace rollpack
