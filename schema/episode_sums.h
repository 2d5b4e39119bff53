// Adds a group's rewards up into episodes.
#ifndef ROLLPACK_SCHEMA_EPISODE_SUMS_H_
#define ROLLPACK_SCHEMA_EPISODE_SUMS_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "schema/messages.h"

namespace rollpack {

struct Episode {
  double total_reward = 0;  // In a game for two, the first player's.
  int64_t length = 0;
};

class EpisodeSums {
 public:
  // Give it every Act of one group, from the first. Calls `ended(env, episode)` for whole games.
  template <typename Ended>
  void Follow(const Spec& observation, const Act& act, Ended ended) {
    open_.resize(act.observations.size() / observation.row_bytes());
    for (int64_t env = 0; env < std::ssize(act.rewards); ++env) {
      if (act.IsIdle(env)) continue;
      auto& [episode, second_moves] = open_[env];
      const float score = (act.scores.empty() ? act.rewards : act.scores)[env];
      episode.total_reward += second_moves ? -score : score;
      ++episode.length;
      if (act.Ended(env) && (act.game_goes_on.empty() || act.game_goes_on[env] == 0)) {
        ended(env, std::exchange(episode, {}));
      }
    }
    const std::optional<size_t> player = observation.Find(fields::kPlayer);
    for (int64_t env = 0; player && env < std::ssize(open_); ++env) {
      open_[env].second_moves =
          act.observations[env * observation.row_bytes() + observation.offset(*player)] != 0;
    }
  }

  const Episode& unfinished(int64_t env) const { return open_[env].episode; }

 private:
  struct Open {
    Episode episode;
    bool second_moves = false;
  };
  std::vector<Open> open_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_EPISODE_SUMS_H_
