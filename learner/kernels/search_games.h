// The kernels that play a board game's moves inside search trees.
#ifndef ROLLPACK_LEARNER_KERNELS_SEARCH_GAMES_H_
#define ROLLPACK_LEARNER_KERNELS_SEARCH_GAMES_H_

#include <cstdint>

#include "learner/kernels/search_trees.h"
#include "rollpack/games/all_games.h"
#include "rollpack/replay/random.h"

namespace rollpack {

// Fills a row of Gumbel noise for each tree. A count of the calls makes each replay of a graph
// draw anew.
struct DrawGumbelNoise {
  int32_t trees;
  int32_t actions;
  uint64_t seed;
  uint64_t* calls;  // [trees]
  float* noise;     // [trees, actions]

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(trees, [&](int64_t tree) {
      Random random = {seed};
      random.Diverge(calls[tree]++ * trees + tree);
      for (int32_t a = 0; a < actions; ++a) {
        const float unit = (static_cast<float>(random.Next() >> 41) + 0.5F) * 0x1p-23F;
        noise[tree * actions + a] = -logf(-logf(unit));
      }
    });
  }
};
ROLLPACK_KERNEL(DrawGumbelNoise);

// Gives node `node` of every tree its position, and writes the network's input for that position.
// A root's position is read from `roots`. Any other node's is that of a selected leaf, after the
// leaf's move.
template <BoardGame Game>
struct PlayLeaves {
  Trees trees;
  int32_t node;
  float gamma;
  const bool* roots;   // [trees, observation]
  Game* positions;     // [trees, simulations + 1]
  bool* observations;  // [trees, observation]
  bool* masks;         // [trees, actions]
  Transitions transitions;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(trees.options().trees, [&](int64_t tree) {
      Game* const own = positions + tree * (trees.options().simulations + 1);
      Game game;
      if (node == 0) {
        game = Game::FromObservation(roots + tree * kObservationSize<Game>);
      } else {
        const Trees::Leaf leaf = trees.Select(tree, node - 1);
        game = own[leaf.node];
        const MoveResult result = game.Play(leaf.action);
        // A move that lets the opponent win at once is settled without the network's guess.
        const bool loses = !result.ends_game && CanWinAtOnce(game);
        transitions.rewards[tree] = result.reward - (loses ? gamma : 0);
        transitions.discounts[tree] = result.ends_game || loses ? 0 : -gamma;
      }
      own[node] = game;
      game.Observe(observations + tree * kObservationSize<Game>);
      for (int32_t a = 0; a < Game::kActions; ++a)
        masks[tree * Game::kActions + a] = game.IsLegal(a);
    });
  }

 private:
  static ROLLPACK_HOST_DEVICE bool CanWinAtOnce(const Game& game) {
    for (int32_t a = 0; a < Game::kActions; ++a) {
      if (game.IsLegal(a) && Game(game).Play(a).reward > 0) return true;
    }
    return false;
  }
};
#define ROLLPACK_GAME_KERNEL(Game) ROLLPACK_KERNEL(PlayLeaves<Game>);
ROLLPACK_BOARD_GAMES(ROLLPACK_GAME_KERNEL)
#undef ROLLPACK_GAME_KERNEL

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_SEARCH_GAMES_H_
