#include "actors/poker/leduc.h"

#include <algorithm>
#include <numeric>

#include "actors/poker/poker_row.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr int kCards = 6;
constexpr int64_t kFold = 0;
constexpr int64_t kCall = 1;
constexpr int64_t kRaise = 2;

// `obs` holds, one-hot: the player to move, that player's card, the public card, and up to four
// moves (call or raise) for each round.
constexpr PokerRow::Shape kShape = {.obs = 30, .cards = kCards, .actions = 3, .longest_episode = 8};
constexpr int kPublic = 2 + kCards;
constexpr int kBetting = kPublic + kCards;

}  // namespace

EnvSpec Leduc::spec() const { return kShape.spec(); }

void Leduc::Deal(int64_t deal) {
  *this = {};
  std::array<int, kCards> deck{};
  std::iota(deck.begin(), deck.end(), 0);
  for (int i = 0; i < 3; deal /= kCards - i++) {
    std::swap(deck[i], deck[i + deal % (kCards - i)]);
    cards_[i] = deck[i];
  }
}

bool Leduc::IsLegal(int64_t action) const {
  return action == kCall || (action == kFold && stakes_[0] != stakes_[1]) ||
         (action == kRaise && rounds_[round_].raises < 2);
}

int Leduc::Strength(int player) const {
  const int rank = cards_[player] / 2;
  return rank == cards_[2] / 2 ? kCards : rank;  // A pair beats any card.
}

absl::StatusOr<Environment::Outcome> Leduc::Step(const Action& action, Random& /*random*/) {
  if (!IsLegal(action.choice)) return Invalid("leduc: action ", action.choice, " is illegal here");
  const int player = mover();
  int& stake = stakes_[player];
  if (action.choice == kFold)
    return Outcome{.reward = static_cast<float>(-stake), .terminated = true};
  Round& round = rounds_[round_];
  const bool raises = action.choice == kRaise;
  round.raised[round.moves++] = raises;
  round.raises += raises ? 1 : 0;
  stake = stakes_[1 - player] + (raises ? 2 + 2 * round_ : 0);
  if (raises || round.moves == 1) return Outcome{};
  if (round_ == 0) {
    round_ = 1;
    return Outcome{};
  }
  is_shown_down_ = true;
  const int lead = std::clamp(Strength(player) - Strength(1 - player), -1, 1);
  return Outcome{.reward = static_cast<float>(lead * stake), .terminated = true};
}

void Leduc::Observe(std::span<uint8_t> row) const {
  const PokerRow out(kShape, row, mover(), cards_[mover()], cards_[1 - mover()]);
  if (round_ == 1) out.Set(kPublic + cards_[2]);
  for (int round = 0; round <= round_; ++round) {
    for (int move = 0; move < rounds_[round].moves; ++move) {
      out.Set(kBetting + 8 * round + 2 * move + (rounds_[round].raised[move] ? 1 : 0));
    }
  }
  for (const int64_t action : {kFold, kCall, kRaise}) {
    if (IsLegal(action)) out.Allow(action);
  }
}

std::string Leduc::Describe(int seat) const {
  constexpr std::array kNames = {"Jh", "Js", "Qh", "Qs", "Kh", "Ks"};
  std::string text = absl::StrCat("Your card: ", kNames[cards_[seat]]);
  if (round_ == 1) absl::StrAppend(&text, "   Board: ", kNames[cards_[2]]);
  if (is_shown_down_) absl::StrAppend(&text, "   The policy's card: ", kNames[cards_[1 - seat]]);
  return absl::StrCat(text, "\nIn the pot: ", stakes_[seat], " from you and ", stakes_[1 - seat],
                      " from the policy\n");
}

std::string Leduc::NameOfAction(int64_t action) const {
  if (action == kCall) return stakes_[0] == stakes_[1] ? "check" : "call";
  return action == kFold ? "fold" : "raise";
}

}  // namespace rollpack
