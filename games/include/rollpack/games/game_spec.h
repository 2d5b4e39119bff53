// The fields and actions of a board game, as actors declare them and the learner expects them.
#ifndef ROLLPACK_GAMES_GAME_SPEC_H_
#define ROLLPACK_GAMES_GAME_SPEC_H_

#include "rollpack/env_spec.h"
#include "rollpack/games/board_game.h"

namespace rollpack {

template <BoardGame Game>
EnvSpec SpecOfGame() {
  return {.observation =
              *Spec::Create({{fields::kObs, {2, Game::kRows, Game::kColumns}, DType::kBool, true},
                             {fields::kActionMask, {Game::kActions}, DType::kBool, true},
                             {fields::kPlayer, {}, DType::kUint8}}),
          .actions = Game::kActions,
          .longest_episode = Game::kLongestGame};
}

}  // namespace rollpack

#endif  // ROLLPACK_GAMES_GAME_SPEC_H_
