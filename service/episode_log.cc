#include "service/episode_log.h"

#include <algorithm>

namespace rollpack {

void EpisodeLog::Observe(Group& group) {
  constexpr size_t kMostKept = 1 << 16;
  for (int64_t env = 0; env < group.envs(); ++env) {
    if (group.steps() > 0) {
      Episode& episode = group.episodes[env];
      episode.total_reward += group.rewards[env];
      ++episode.length;
      if (!group.Ended(env)) continue;
      if (group.evaluated[env]) scored_.push_back(episode);
      if (!evaluating()) ended_.push_back(episode);
      if (ended_.size() > kMostKept) ended_.pop_front();
      episode = {};
    }
    group.evaluated[env] = unstarted_ > 0;
    if (unstarted_ > 0) --unstarted_;
  }
}

void EpisodeLog::Abandon(const Group& group) {
  unstarted_ += std::count(group.evaluated.begin(), group.evaluated.end(), true);
}

std::vector<Episode> EpisodeLog::Take() {
  std::vector<Episode> taken(ended_.begin(), ended_.end());
  ended_.clear();
  return taken;
}

void EpisodeLog::StartEvaluation(int64_t count) { wanted_ = unstarted_ = count; }

std::optional<std::vector<Episode>> EpisodeLog::evaluation() const {
  if (!evaluating() || std::ssize(scored_) < wanted_) return std::nullopt;
  return scored_;
}

}  // namespace rollpack
