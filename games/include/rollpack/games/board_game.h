// What the rules of a board game must offer, to the actors and to the search on the learner's
// device.
#ifndef ROLLPACK_GAMES_BOARD_GAME_H_
#define ROLLPACK_GAMES_BOARD_GAME_H_

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace rollpack {

struct MoveResult {
  float reward;  // For the player who moved: 1 for a win, -1 for a loss, and otherwise 0.
  bool ends_game;
};

// A position in a game where two players take turns, see everything, and leave nothing to chance.
// A value-initialized position is the start. Every method is marked ROLLPACK_HOST_DEVICE.
//
// An observation is bool[2, kRows, kColumns]: the pieces of the player to move, and then the
// opponent's, with the top row first. FromObservation is the inverse of Observe. It may be given
// any values, and the methods must then still stay within their arrays.
template <typename Game>
concept BoardGame =
    std::is_trivially_copyable_v<Game> && requires(Game game, int32_t action, bool* observation) {
      { Game::kName } -> std::convertible_to<const char*>;
      { Game::kRows* Game::kColumns } -> std::same_as<int32_t>;
      { Game::kActions } -> std::convertible_to<int32_t>;
      { Game::kLongestGame } -> std::convertible_to<int32_t>;
      { game.IsLegal(action) } -> std::same_as<bool>;
      { game.Play(action) } -> std::same_as<MoveResult>;
      { game.Observe(observation) };
      { Game::FromObservation(observation) } -> std::same_as<Game>;
    };

template <BoardGame Game>
inline constexpr int32_t kObservationSize = 2 * Game::kRows * Game::kColumns;

}  // namespace rollpack

#endif  // ROLLPACK_GAMES_BOARD_GAME_H_
