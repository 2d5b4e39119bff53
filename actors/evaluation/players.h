// The players of a match.
#ifndef ROLLPACK_ACTORS_EVALUATION_PLAYERS_H_
#define ROLLPACK_ACTORS_EVALUATION_PLAYERS_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"

namespace rollpack {

struct PolicySession;

struct PolicyAnswers {
  std::vector<int64_t> actions;     // One drawn action for each row.
  std::vector<float> action_probs;  // [rows, actions]
};
// Takes any number of packed rows.
using AskPolicy = std::function<absl::StatusOr<PolicyAnswers>(std::span<const uint8_t> rows)>;
// `session` must outlive the result.
AskPolicy AskThrough(PolicySession& session);

// The games in which one player is to move.
struct Turns {
  std::vector<uint8_t> rows;                    // Packed.
  std::vector<std::span<const int64_t>> moves;  // Each game's actions so far, by both players.
};
// Returns an action for each of the games.
using Player = std::function<absl::StatusOr<std::vector<int64_t>>(const Turns&)>;

Player PolicyPlayer(AskPolicy ask);
// Takes each legal action with the same probability.
Player RandomPlayer(const EnvSpec& spec, uint64_t seed);
// For poker, where action 0 folds, 1 calls or checks, and the others raise. Takes the first legal
// action from `preferred` on, or else calls.
Player FixedPokerPlayer(const EnvSpec& spec, int64_t preferred);

// The legal actions of one packed row, in order.
std::vector<int64_t> LegalActionsIn(const EnvSpec& spec, std::span<const uint8_t> row);
// Who moves in one packed row, whose spec has `player`.
int MoverIn(const EnvSpec& spec, std::span<const uint8_t> row);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_EVALUATION_PLAYERS_H_
