#include "actors/evaluation/match.h"

#include <algorithm>
#include <array>
#include <utility>

#include "rollpack/schema/checks.h"
#include "rollpack/schema/episode_sums.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

struct MatchGame {
  std::vector<int64_t> moves;
  std::optional<Episode> result;  // The return is the first seat's.
};

// A game that is over has been reset, and takes a legal action that counts for nothing.
absl::StatusOr<std::vector<int64_t>> ChooseMoves(const EnvSpec& spec, const Act& act,
                                                 const std::array<const Player*, 2>& seats,
                                                 std::vector<MatchGame>& games) {
  const int64_t bytes = spec.observation.row_bytes();
  std::vector<int64_t> actions(act.observations.size() / bytes);
  std::array<Turns, 2> turns;
  std::array<std::vector<size_t>, 2> asked;
  for (size_t env = 0; env < actions.size(); ++env) {
    const std::span<const uint8_t> row = act.observations.subspan(env * bytes, bytes);
    if (env >= games.size() || games[env].result) {
      actions[env] = LegalActionsIn(spec, row).front();
      continue;
    }
    const int seat = MoverIn(spec, row);
    turns[seat].rows.insert(turns[seat].rows.end(), row.begin(), row.end());
    turns[seat].moves.emplace_back(games[env].moves);
    asked[seat].push_back(env);
  }
  for (const int seat : {0, 1}) {
    ASSIGN_OR_RETURN(const std::vector<int64_t> chosen, (*seats[seat])(turns[seat]));
    for (size_t i = 0; i < chosen.size(); ++i)
      games[asked[seat][i]].moves.push_back(actions[asked[seat][i]] = chosen[i]);
  }
  return actions;
}

// Plays the first episode of each of `count` new environments. Their deals follow from `seed`.
absl::StatusOr<std::vector<MatchGame>> PlayFirstEpisodes(const EnvSource& source,
                                                         const std::array<const Player*, 2>& seats,
                                                         int64_t count, uint64_t seed,
                                                         uint64_t max_steps, uint32_t& cut) {
  ASSIGN_OR_RETURN(const std::unique_ptr<EnvGroup> envs, source.make(count, seed));
  std::vector<MatchGame> games(count);
  int64_t left = count;
  const auto end_game = [&](int64_t env, const Episode& episode) {
    if (env >= count || games[env].result) return;
    games[env].result = episode;
    --left;
  };
  EpisodeSums sums;
  for (uint64_t sequence = 0;; ++sequence) {
    Act act = envs->act();
    act.sequence = sequence;
    const absl::Status checked = CheckAct(act, source.spec, envs->size());
    if (!checked.ok()) return absl::InternalError(checked.message());
    sums.Follow(source.spec, act, end_game);
    if (max_steps > 0 && sequence == max_steps) {
      cut += left;
      for (int64_t env = 0; env < count; ++env) end_game(env, sums.unfinished(env));
    }
    if (left == 0) return games;
    ASSIGN_OR_RETURN(const std::vector<int64_t> actions,
                     ChooseMoves(source.spec, act, seats, games));
    RETURN_IF_ERROR(envs->Step({.actions = actions}, source.spec));
  }
}

}  // namespace

absl::StatusOr<Report> PlayMatch(const EnvSource& source, const Player& player,
                                 const Player& opponent, const MatchOptions& options) {
  Environment::Random seeds(options.seed);
  Report report;
  while (const int64_t left = options.games - std::ssize(report.returns)) {
    const uint64_t seed = seeds();
    const auto play = [&](const Player& first, const Player& second, int64_t count) {
      return count == 0 ? std::vector<MatchGame>()
                        : PlayFirstEpisodes(source, {&first, &second}, count, seed,
                                            options.max_steps, report.cut);
    };
    ASSIGN_OR_RETURN(const auto as_first,
                     play(player, opponent, std::min((left + 1) / 2, options.games_at_once)));
    ASSIGN_OR_RETURN(const auto as_second,
                     play(opponent, player, std::min(left / 2, options.games_at_once)));
    for (size_t i = 0; i < as_first.size() + as_second.size(); ++i) {
      const Episode& episode = *(i % 2 == 0 ? as_first : as_second)[i / 2].result;
      report.returns.push_back(i % 2 == 0 ? episode.total_reward : 0 - episode.total_reward);
      report.lengths.push_back(episode.length);
    }
  }
  return report;
}

}  // namespace rollpack
