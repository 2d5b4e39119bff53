// Heads-up no-limit Texas hold'em (docs/poker.md).
#ifndef ROLLPACK_ACTORS_POKER_HOLDEM_H_
#define ROLLPACK_ACTORS_POKER_HOLDEM_H_

#include <array>
#include <memory>
#include <utility>

#include "actors/evaluation/own_score.h"
#include "actors/play/playable.h"
#include "actors/poker/cards.h"
#include "actors/poker/holdem_betting.h"
#include "rollpack/environment.h"

namespace rollpack {

// An episode is one hand, for which both players start with a full stack. Rewards are in big
// blinds.
class Holdem final : public Environment, public Playable, public OwnScore {
 public:
  // Two cards for each seat, and then the board.
  using Deal = std::array<Cards, 9>;

  explicit Holdem(std::shared_ptr<const HoldemRules> rules)
      : rules_(std::move(rules)), betting_(*rules_) {}

  EnvSpec spec() const override;
  void Reset(Random& random) override;
  absl::StatusOr<Outcome> Step(const Action& action, Random& random) override;
  void Observe(std::span<uint8_t> row) const override;

  std::string Describe(int seat) const override;
  std::string NameOfAction(int64_t action) const override;
  std::string unit() const override { return "big blinds"; }

  // By local best response.
  absl::StatusOr<Report> Score(const AskPolicy& ask, int64_t episodes,
                               uint64_t seed) const override;

  const Deal& deal() const { return deal_; }
  const HoldemBetting& betting() const { return betting_; }

 private:
  Cards hand(int seat) const { return deal_[2 * seat] | deal_[2 * seat + 1]; }
  Cards board() const;

  std::shared_ptr<const HoldemRules> rules_;
  HoldemBetting betting_;
  Deal deal_ = {};
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_HOLDEM_H_
