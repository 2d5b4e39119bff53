#include "actors/poker/holdem.h"

#include <functional>
#include <numeric>

#include "actors/poker/holdem_row.h"
#include "actors/poker/local_best_response.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

double InBigBlinds(int chips) { return static_cast<double>(chips) / kBigBlind; }

}  // namespace

EnvSpec Holdem::spec() const { return HoldemSpec(*rules_); }

void Holdem::Reset(Random& random) {
  betting_ = HoldemBetting(*rules_);
  Cards taken = 0;
  for (Cards& card : deal_) taken |= card = DrawCard(taken, random);
}

Cards Holdem::board() const {
  return std::reduce(&deal_[4], &deal_[4] + betting_.board_size(), Cards{0}, std::bit_or());
}

absl::StatusOr<Environment::Outcome> Holdem::Step(const Action& action, Random& /*random*/) {
  if (!betting_.IsLegal(action.choice))
    return Invalid("holdem: action ", action.choice, " is illegal here");
  const int mover = betting_.mover();
  betting_.Apply(action.choice);
  if (!betting_.is_over()) return Outcome{};
  const auto stake = static_cast<float>(InBigBlinds(betting_.stake(mover)));
  if (betting_.has_folded()) return Outcome{.reward = -stake, .terminated = true};
  const HandRank own = HandRank::Of(hand(mover) | board());
  const HandRank other = HandRank::Of(hand(1 - mover) | board());
  return Outcome{.reward = own == other ? 0 : own > other ? stake : -stake, .terminated = true};
}

void Holdem::Observe(std::span<uint8_t> row) const {
  WriteHoldemRow(betting_, hand(betting_.mover()), hand(1 - betting_.mover()), board(), row);
}

std::string Holdem::Describe(int seat) const {
  std::string text = absl::StrCat("Your cards: ", TextOfCards(hand(seat)));
  if (board() != 0) absl::StrAppend(&text, "   Board: ", TextOfCards(board()));
  if (betting_.is_over() && !betting_.has_folded())
    absl::StrAppend(&text, "   The policy's cards: ", TextOfCards(hand(1 - seat)));
  absl::StrAppend(&text, "\nIn the pot: ", InBigBlinds(betting_.stake(seat)), " from you and ",
                  InBigBlinds(betting_.stake(1 - seat)), " from the policy, of ",
                  InBigBlinds(rules_->stack), " big blinds each\n");
  return text;
}

std::string Holdem::NameOfAction(int64_t action) const {
  if (action == HoldemBetting::kFold) return "fold";
  if (action == HoldemBetting::kCall) return betting_.to_call() > 0 ? "call" : "check";
  return absl::StrCat(action == rules_->actions() - 1 ? "all-in or " : "", "raise to ",
                      InBigBlinds(rules_->raises[action - HoldemBetting::kFirstRaise]));
}

absl::StatusOr<Report> Holdem::Score(const AskPolicy& ask, int64_t episodes, uint64_t seed) const {
  return PlayLocalBestResponse(*rules_, ask, episodes, seed);
}

}  // namespace rollpack
