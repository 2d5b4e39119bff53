// Plays a duplicate match between two players.
#ifndef ROLLPACK_ACTORS_EVALUATION_MATCH_H_
#define ROLLPACK_ACTORS_EVALUATION_MATCH_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "actors/evaluation/players.h"
#include "rollpack/actors/env_group.h"

namespace rollpack {

struct MatchOptions {
  int64_t games;
  uint64_t seed;
  int64_t games_at_once = 256;
  uint64_t max_steps = 0;  // A game is cut off here. 0 is no limit.
};

// Every deal is played twice, with the seats swapped, so that the luck of the cards cancels. The
// report has the returns of `player`, in the order that wire.fbs gives. The source's spec must have
// `player`, and discrete actions.
absl::StatusOr<Report> PlayMatch(const EnvSource& source, const Player& player,
                                 const Player& opponent, const MatchOptions& options);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_EVALUATION_MATCH_H_
