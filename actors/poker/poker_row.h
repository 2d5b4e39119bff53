// Writes the observation row of a poker game.
#ifndef ROLLPACK_ACTORS_POKER_POKER_ROW_H_
#define ROLLPACK_ACTORS_POKER_POKER_ROW_H_

#include <cstdint>
#include <cstring>
#include <span>

#include "rollpack/env_spec.h"

namespace rollpack {

// `obs` holds only 0s and 1s. `value_obs` is a copy of `obs`, followed by the opponent's card.
class PokerRow {
 public:
  struct Shape {
    int64_t obs;
    int64_t cards;
    int64_t actions;
    int64_t longest_episode;

    EnvSpec spec() const {
      return {
          .observation = *Spec::Create({{fields::kObs, {obs}, DType::kFloat32, true},
                                        {fields::kValueObs, {obs + cards}, DType::kFloat32, true},
                                        {fields::kActionMask, {actions}, DType::kBool, true},
                                        {fields::kPlayer, {}, DType::kUint8}}),
          .actions = actions,
          .longest_episode = longest_episode};
    }
  };

  // Clears the row, and writes what Kuhn and Leduc have in common: the player to move, and both
  // players' cards.
  PokerRow(const Shape& shape, std::span<uint8_t> row, int player, int own_card, int other_card)
      : shape_(shape), row_(row) {
    std::memset(row.data(), 0, row.size());
    row.back() = player;
    Set(player);
    Set(2 + own_card);
    SetValue(2 * shape.obs + other_card);
  }

  void Set(int64_t index) const {
    SetValue(index);
    SetValue(shape_.obs + index);
  }
  void Allow(int64_t action) const { row_[row_.size() - 1 - shape_.actions + action] = 1; }

 private:
  void SetValue(int64_t index) const {
    constexpr float kOne = 1;
    std::memcpy(&row_[index * sizeof(float)], &kOne, sizeof(float));
  }

  Shape shape_;
  std::span<uint8_t> row_;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_POKER_ROW_H_
