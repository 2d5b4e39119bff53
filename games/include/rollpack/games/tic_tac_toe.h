// Tic-tac-toe, with the actions of OpenSpiel's tic_tac_toe.
#ifndef ROLLPACK_GAMES_TIC_TAC_TOE_H_
#define ROLLPACK_GAMES_TIC_TAC_TOE_H_

#include <cstdint>

#include "rollpack/games/stones.h"

namespace rollpack {

// An action is a cell, in reading order.
struct TicTacToe {
  static constexpr const char* kName = "tic-tac-toe";
  static constexpr int32_t kRows = 3;
  static constexpr int32_t kColumns = 3;
  static constexpr int32_t kActions = kRows * kColumns;
  static constexpr int32_t kLongestGame = kRows * kColumns;
  using Board = Stones<kRows, kColumns, 3>;

  Board board;

  ROLLPACK_HOST_DEVICE bool IsLegal(int32_t action) const {
    return (board.taken() & Board::Cell(action / kColumns, action % kColumns)) == 0;
  }
  ROLLPACK_HOST_DEVICE MoveResult Play(int32_t action) {
    return board.Place(Board::Cell(action / kColumns, action % kColumns));
  }
  ROLLPACK_HOST_DEVICE void Observe(bool* observation) const { board.Observe(observation); }
  static ROLLPACK_HOST_DEVICE TicTacToe FromObservation(const bool* observation) {
    return {Board::FromObservation(observation)};
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_GAMES_TIC_TAC_TOE_H_
