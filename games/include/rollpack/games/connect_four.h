// Connect Four, with the actions of OpenSpiel's connect_four.
#ifndef ROLLPACK_GAMES_CONNECT_FOUR_H_
#define ROLLPACK_GAMES_CONNECT_FOUR_H_

#include <cstdint>

#include "rollpack/games/stones.h"

namespace rollpack {

// An action is the column into which the stone falls, from the left.
struct ConnectFour {
  static constexpr const char* kName = "connect-four";
  static constexpr int32_t kRows = 6;
  static constexpr int32_t kColumns = 7;
  static constexpr int32_t kActions = kColumns;
  static constexpr int32_t kLongestGame = kRows * kColumns;
  using Board = Stones<kRows, kColumns, 4>;

  Board board;

  ROLLPACK_HOST_DEVICE bool IsLegal(int32_t action) const {
    return (board.taken() & Board::Cell(0, action)) == 0;
  }
  ROLLPACK_HOST_DEVICE MoveResult Play(int32_t action) {
    // Adding a column's bottom cell carries a bit up to the column's first free cell.
    return board.Place((board.taken() + Board::Cell(kRows - 1, action)) & ~board.taken());
  }
  ROLLPACK_HOST_DEVICE void Observe(bool* observation) const { board.Observe(observation); }
  static ROLLPACK_HOST_DEVICE ConnectFour FromObservation(const bool* observation) {
    return {Board::FromObservation(observation)};
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_GAMES_CONNECT_FOUR_H_
