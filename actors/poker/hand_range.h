// A probability for each of the 1,326 hands that a hold'em player may hold.
#ifndef ROLLPACK_ACTORS_POKER_HAND_RANGE_H_
#define ROLLPACK_ACTORS_POKER_HAND_RANGE_H_

#include <array>
#include <random>

#include "actors/poker/cards.h"

namespace rollpack {

class HandRange {
 public:
  static constexpr int kHands = kDeckSize * (kDeckSize - 1) / 2;
  static const std::array<Cards, kHands>& AllHands();

  // Every hand without one of the `seen` cards is equally likely.
  explicit HandRange(Cards seen);

  // The expectation of `value(hand)`, where `hand` is a position in AllHands().
  template <typename Value>
  double Mean(Value value) const {
    double mean = 0;
    for (int hand = 0; hand < kHands; ++hand)
      mean += weights_[hand] > 0 ? weights_[hand] * value(hand) : 0;
    return mean;
  }

  // Bayes' rule, for an event that has the probability `likelihood(hand)`. Its mean must not be 0.
  template <typename Likelihood>
  void Update(Likelihood likelihood) {
    const double mean = Mean(likelihood);
    for (int hand = 0; hand < kHands; ++hand) {
      if (weights_[hand] > 0) weights_[hand] *= likelihood(hand) / mean;
    }
  }
  void Exclude(Cards seen) {
    Update([seen](int hand) { return (AllHands()[hand] & seen) == 0 ? 1.0 : 0.0; });
  }

  int Draw(std::mt19937_64& random) const;

  // The share of the pot that `own` gets from a showdown against this range. It is exact for a
  // whole board, and otherwise an unbiased estimate. The range must exclude `own` and `board`.
  double Equity(Cards own, Cards board, std::mt19937_64& random) const;

 private:
  std::array<double, kHands> weights_;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_HAND_RANGE_H_
