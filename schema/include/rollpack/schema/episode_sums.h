// Adds up the return and the length of each episode in a group of environments.
#ifndef ROLLPACK_SCHEMA_EPISODE_SUMS_H_
#define ROLLPACK_SCHEMA_EPISODE_SUMS_H_

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rollpack/schema/info.h"
#include "rollpack/schema/messages.h"

namespace rollpack {

struct Episode {
  // In a two-player game, the first player's return. With several agents, the sum of all returns.
  double total_reward = 0;
  int64_t length = 0;
  std::map<std::string, double> info = {};  // What the environment reported at the end.
};

class EpisodeSums {
 public:
  // Call this with every Act of one group, checked, and in order from the first. Calls
  // `ended(env, episode)` for each finished game. An episode end that is marked `game_goes_on`,
  // such as a lost life or one agent's exit, does not finish the game.
  template <typename Ended>
  void Follow(const EnvSpec& spec, const Act& act, Ended ended) {
    const Spec& observation = spec.observation;
    const int64_t agents = spec.agents;
    running_.resize(act.observations.size() / observation.row_bytes() / agents);
    if (!act.info_rows.empty()) ReadInfo(act, agents);
    const std::span<const float> scores = act.scores.empty() ? act.rewards : act.scores;
    for (int64_t env = 0; env * agents < std::ssize(scores); ++env) {
      if (agents == 1 && act.IsIdle(env)) continue;
      auto& [episode, second_player_moves] = running_[env];
      bool is_over = false;
      for (int64_t row = env * agents; row < (env + 1) * agents; ++row) {
        episode.total_reward += second_player_moves ? -scores[row] : scores[row];
        is_over |= act.Ended(row) && (act.game_goes_on.empty() || act.game_goes_on[row] == 0);
      }
      ++episode.length;
      if (is_over) ended(env, std::exchange(episode, {}));
    }
    const std::optional<size_t> player = observation.Find(fields::kPlayer);
    for (int64_t env = 0; player && env < std::ssize(running_); ++env) {
      running_[env].second_player_moves =
          act.observations[env * observation.row_bytes() + observation.offset(*player)] != 0;
    }
  }

  const Episode& unfinished(int64_t env) const { return running_[env].episode; }

 private:
  struct Running {
    Episode episode;
    bool second_player_moves = false;
  };

  void ReadInfo(const Act& act, int64_t agents) {
    const std::vector<std::string> names = *SplitInfoNames(act.info_names);
    for (auto value = act.info_values.begin(); const uint32_t row : act.info_rows) {
      std::map<std::string, double>& info = running_[row / agents].episode.info;
      for (const std::string& name : names) {
        if (std::isfinite(*value) && std::ssize(info) < kMaxInfoNames) info[name] = *value;
        ++value;
      }
    }
  }

  std::vector<Running> running_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_EPISODE_SUMS_H_
