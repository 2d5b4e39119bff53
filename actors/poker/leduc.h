// Leduc poker, with the actions and information-state tensors of OpenSpiel's leduc_poker.
#ifndef ROLLPACK_ACTORS_POKER_LEDUC_H_
#define ROLLPACK_ACTORS_POKER_LEDUC_H_

#include <array>

#include "actors/play/playable.h"
#include "actors/poker/game.h"

namespace rollpack {

// Three ranks in two suits and an ante of 1. Each of two rounds has up to two raises, of 2 and then
// of 4, and the second shows a public card. Action 0 folds, 1 calls and 2 raises.
class Leduc final : public Game, public Playable {
 public:
  EnvSpec spec() const override;
  int64_t deals() const override { return 6 * 5 * 4; }
  void Deal(int64_t deal) override;
  std::unique_ptr<Game> Clone() const override { return std::make_unique<Leduc>(*this); }
  absl::StatusOr<Outcome> Step(const Action& action, Random& random) override;
  void Observe(std::span<uint8_t> row) const override;

  std::string Describe(int seat) const override;
  std::string NameOfAction(int64_t action) const override;
  std::string unit() const override { return "chips"; }

 private:
  struct Round {
    std::array<bool, 4> raised = {};  // Whether each move was a raise. Folds are not recorded.
    int moves = 0;
    int raises = 0;
  };

  int mover() const { return rounds_[round_].moves % 2; }
  bool IsLegal(int64_t action) const;
  int Strength(int player) const;

  std::array<int, 3> cards_ = {0, 1, 2};  // Each player's card, and then the public card.
  std::array<int, 2> stakes_ = {1, 1};
  std::array<Round, 2> rounds_ = {};
  int round_ = 0;
  bool is_shown_down_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_LEDUC_H_
