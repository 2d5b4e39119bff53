// Kuhn poker, with the actions and information-state tensors of OpenSpiel's kuhn_poker.
#ifndef ROLLPACK_ACTORS_POKER_KUHN_H_
#define ROLLPACK_ACTORS_POKER_KUHN_H_

#include <array>

#include "actors/play/playable.h"
#include "actors/poker/game.h"

namespace rollpack {

// Three cards, an ante of 1 and one bet of 1. Action 0 passes and 1 bets.
class Kuhn final : public Game, public Playable {
 public:
  EnvSpec spec() const override;
  int64_t deals() const override { return 6; }
  void Deal(int64_t deal) override;
  std::unique_ptr<Game> Clone() const override { return std::make_unique<Kuhn>(*this); }
  absl::StatusOr<Outcome> Step(const Action& action, Random& random) override;
  void Observe(std::span<uint8_t> row) const override;

  std::string Describe(int seat) const override;
  std::string NameOfAction(int64_t action) const override;
  std::string unit() const override { return "chips"; }

 private:
  bool faces_bet() const { return moves_ > 0 && bets_[moves_ - 1]; }

  std::array<int, 2> cards_ = {0, 1};
  std::array<bool, 3> bets_ = {};
  int moves_ = 0;
  bool is_shown_down_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_KUHN_H_
