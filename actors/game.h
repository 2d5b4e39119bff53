// A game for two that is small enough to walk whole.
#ifndef ROLLPACK_ACTORS_GAME_H_
#define ROLLPACK_ACTORS_GAME_H_

#include <cstdint>
#include <memory>

#include "rollpack/environment.h"

namespace rollpack {

// All its chance is in the deal, though players may see a card only later. `obs` tells the mover
// all that it has seen and done, and its spec has `action_mask` and `player`.
class Game : public Environment {
 public:
  // How many deals there are, all equally likely.
  virtual int64_t deals() const = 0;
  // Starts anew.
  virtual void Deal(int64_t deal) = 0;
  virtual std::unique_ptr<Game> Clone() const = 0;

  void Reset(Random& random) final {
    Deal(std::uniform_int_distribution<int64_t>(0, deals() - 1)(random));
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_GAME_H_
