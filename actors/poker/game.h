// A two-player game that is small enough to enumerate its whole tree.
#ifndef ROLLPACK_ACTORS_POKER_GAME_H_
#define ROLLPACK_ACTORS_POKER_GAME_H_

#include <cstdint>
#include <memory>

#include "rollpack/environment.h"

namespace rollpack {

// All randomness is in the initial deal, though a card may be revealed only later. `obs` holds
// everything that the player to move has seen and done. The spec must have `action_mask` and
// `player`.
class Game : public Environment {
 public:
  // How many deals there are, all equally likely.
  virtual int64_t deals() const = 0;
  // Starts a new game with the given deal, from 0 to deals() - 1.
  virtual void Deal(int64_t deal) = 0;
  virtual std::unique_ptr<Game> Clone() const = 0;

  void Reset(Random& random) final {
    Deal(std::uniform_int_distribution<int64_t>(0, deals() - 1)(random));
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_GAME_H_
