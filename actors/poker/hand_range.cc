#include "actors/poker/hand_range.h"

namespace rollpack {
namespace {

double ShareOfPot(HandRank own, HandRank other) { return own == other ? 0.5 : own > other ? 1 : 0; }

}  // namespace

const std::array<Cards, HandRange::kHands>& HandRange::AllHands() {
  static constexpr auto kAll = [] {
    std::array<Cards, kHands> all = {};
    for (int high = 0, hand = 0; high < kDeckSize; ++high) {
      for (int low = 0; low < high; ++low) all[hand++] = CardNumbered(high) | CardNumbered(low);
    }
    return all;
  }();
  return kAll;
}

HandRange::HandRange(Cards seen) {
  weights_.fill(1.0 / kHands);
  Exclude(seen);
}

int HandRange::Draw(std::mt19937_64& random) const {
  return std::discrete_distribution<int>(weights_.begin(), weights_.end())(random);
}

double HandRange::Equity(Cards own, Cards board, std::mt19937_64& random) const {
  const int missing = 5 - std::popcount(board);
  if (missing == 0) {
    const HandRank rank = HandRank::Of(own | board);
    return Mean([&](int hand) { return ShareOfPot(rank, HandRank::Of(AllHands()[hand] | board)); });
  }
  // Systematic sampling gives each hand its share of the rollouts, so only the boards add noise.
  constexpr int kRollouts = 2000;
  double due = std::uniform_real_distribution<double>()(random);
  double total = 0;
  for (int hand = 0; hand < kHands; ++hand) {
    const Cards other = AllHands()[hand];
    due += kRollouts * weights_[hand];
    while (due >= 1) {
      due -= 1;
      Cards whole = board;
      for (int i = 0; i < missing; ++i) whole |= DrawCard(whole | own | other, random);
      total += ShareOfPot(HandRank::Of(own | whole), HandRank::Of(other | whole));
    }
  }
  return total / kRollouts;
}

}  // namespace rollpack
