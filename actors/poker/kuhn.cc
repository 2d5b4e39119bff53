#include "actors/poker/kuhn.h"

#include "actors/poker/poker_row.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// `obs` holds, one-hot: the player to move, that player's card, and each move so far (pass or bet).
constexpr PokerRow::Shape kShape = {.obs = 11, .cards = 3, .actions = 2, .longest_episode = 3};
constexpr int kBetting = 2 + 3;

}  // namespace

EnvSpec Kuhn::spec() const { return kShape.spec(); }

void Kuhn::Deal(int64_t deal) {
  const auto first = static_cast<int>(deal / 2);
  cards_ = {first, static_cast<int>(first + 1 + deal % 2) % 3};
  moves_ = 0;
  is_shown_down_ = false;
}

absl::StatusOr<Environment::Outcome> Kuhn::Step(const Action& action, Random& /*random*/) {
  if (action.choice != 0 && action.choice != 1)
    return Invalid("kuhn has no action ", action.choice);
  const int mover = moves_ % 2;
  const bool bets = action.choice == 1;
  const bool answers_bet = faces_bet();
  bets_[moves_++] = bets;
  if (moves_ == 1 || (bets && !answers_bet)) return Outcome{};
  if (answers_bet && !bets) return Outcome{.reward = -1, .terminated = true};
  is_shown_down_ = true;
  const float stake = bets ? 2 : 1;
  return Outcome{.reward = cards_[mover] > cards_[1 - mover] ? stake : -stake, .terminated = true};
}

void Kuhn::Observe(std::span<uint8_t> row) const {
  const int mover = moves_ % 2;
  const PokerRow out(kShape, row, mover, cards_[mover], cards_[1 - mover]);
  for (int move = 0; move < moves_; ++move) out.Set(kBetting + 2 * move + (bets_[move] ? 1 : 0));
  out.Allow(0);
  out.Allow(1);
}

std::string Kuhn::Describe(int seat) const {
  constexpr std::array kNames = {"J", "Q", "K"};
  std::string text = absl::StrCat("Your card: ", kNames[cards_[seat]]);
  if (is_shown_down_) absl::StrAppend(&text, "   The policy's card: ", kNames[cards_[1 - seat]]);
  return text + "\n";
}

std::string Kuhn::NameOfAction(int64_t action) const {
  if (faces_bet()) return action == 0 ? "fold" : "call";
  return action == 0 ? "check" : "bet";
}

}  // namespace rollpack
