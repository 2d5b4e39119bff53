// The list of board games.
#ifndef ROLLPACK_GAMES_ALL_GAMES_H_
#define ROLLPACK_GAMES_ALL_GAMES_H_

#include "rollpack/games/connect_four.h"
#include "rollpack/games/tic_tac_toe.h"

// To add a game, add its header above and a line here. It then is an environment, can be played in
// the terminal, and can be searched on any device.
// clang-format off
#define ROLLPACK_BOARD_GAMES(Register) \
  Register(ConnectFour)                \
  Register(TicTacToe)
// clang-format on

#endif  // ROLLPACK_GAMES_ALL_GAMES_H_
