// A board on which two players place stones, and try to get several in a line.
#ifndef ROLLPACK_GAMES_STONES_H_
#define ROLLPACK_GAMES_STONES_H_

#include <cstdint>

#include "rollpack/games/board_game.h"
#include "rollpack/schema/host_device.h"

namespace rollpack {

// Each player's stones are the bits of one word, column by column and from the bottom up. Every
// column has a spare bit on top, so that no line runs on into the next column.
template <int32_t kRows, int32_t kColumns, int32_t kLine>
struct Stones {
  static constexpr int32_t kColumnBits = kRows + 1;
  static_assert(kColumnBits * kColumns <= 64);

  uint64_t own = 0;  // Those of the player to move.
  uint64_t other = 0;

  // Row 0 is the top row.
  static ROLLPACK_HOST_DEVICE constexpr uint64_t Cell(int32_t row, int32_t column) {
    return uint64_t{1} << (column * kColumnBits + kRows - 1 - row);
  }
  ROLLPACK_HOST_DEVICE uint64_t taken() const { return own | other; }

  // Places the mover's stone, and passes the turn.
  ROLLPACK_HOST_DEVICE MoveResult Place(uint64_t cell) {
    constexpr uint64_t kFull = AllCells();
    const uint64_t moved = own | cell;
    own = other;
    other = moved;
    const bool wins = HasLine(moved, 1) || HasLine(moved, kColumnBits - 1) ||
                      HasLine(moved, kColumnBits) || HasLine(moved, kColumnBits + 1);
    return {wins ? 1.0F : 0.0F, wins || taken() == kFull};
  }

  ROLLPACK_HOST_DEVICE void Observe(bool* observation) const {
    for (int32_t row = 0; row < kRows; ++row) {
      for (int32_t column = 0; column < kColumns; ++column) {
        observation[row * kColumns + column] = (own & Cell(row, column)) != 0;
        observation[(kRows + row) * kColumns + column] = (other & Cell(row, column)) != 0;
      }
    }
  }

  static ROLLPACK_HOST_DEVICE Stones FromObservation(const bool* observation) {
    Stones stones;
    for (int32_t at = 0; at < kRows * kColumns; ++at) {
      const uint64_t cell = Cell(at / kColumns, at % kColumns);
      stones.own |= observation[at] ? cell : 0;
      stones.other |= observation[kRows * kColumns + at] ? cell : 0;
    }
    return stones;
  }

 private:
  static ROLLPACK_HOST_DEVICE constexpr uint64_t AllCells() {
    uint64_t all = 0;
    for (int32_t at = 0; at < kRows * kColumns; ++at) all |= Cell(at / kColumns, at % kColumns);
    return all;
  }

  // Whether kLine stones lie `step` bits apart.
  static ROLLPACK_HOST_DEVICE bool HasLine(uint64_t stones, int32_t step) {
    for (int32_t i = 1; i < kLine; ++i) stones &= stones >> step;
    return stones != 0;
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_GAMES_STONES_H_
