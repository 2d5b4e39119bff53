// The observation of hold'em. docs/poker.md lists its values.
#ifndef ROLLPACK_ACTORS_POKER_HOLDEM_ROW_H_
#define ROLLPACK_ACTORS_POKER_HOLDEM_ROW_H_

#include <array>
#include <cstdint>
#include <span>

#include "actors/poker/cards.h"
#include "actors/poker/holdem_betting.h"
#include "rollpack/env_spec.h"

namespace rollpack {

EnvSpec HoldemSpec(const HoldemRules& rules);

// All that `obs` says about a player's two cards. A policy cannot tell apart two hands for which
// these values are equal.
using HandFeatures = std::array<uint8_t, 52>;
HandFeatures FeaturesOfHand(Cards hand, Cards board);

// Writes every byte of a packed row. `own` is the mover's hand, and only `value_obs` shows `other`.
void WriteHoldemRow(const HoldemBetting& betting, Cards own, Cards other, Cards board,
                    std::span<uint8_t> row);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_HOLDEM_ROW_H_
