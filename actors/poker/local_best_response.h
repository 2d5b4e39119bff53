// Local best response (Lisý and Bowling, "Equilibrium approximation quality of current no-limit
// poker bots", 2017). What it wins from a hold'em policy is a lower bound of the exploitability.
#ifndef ROLLPACK_ACTORS_POKER_LOCAL_BEST_RESPONSE_H_
#define ROLLPACK_ACTORS_POKER_LOCAL_BEST_RESPONSE_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "actors/evaluation/players.h"
#include "actors/poker/holdem_betting.h"
#include "rollpack/schema/messages.h"

namespace rollpack {

// The responder knows the policy, and so the probability of each hand that the policy may hold. At
// each turn it folds, calls, raises by the pot or goes all-in, whichever is best if both players
// then call down to the showdown. The report has what the policy wins, in alternating seats.
absl::StatusOr<Report> PlayLocalBestResponse(const HoldemRules& rules, const AskPolicy& ask,
                                             int64_t hands, uint64_t seed);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_LOCAL_BEST_RESPONSE_H_
