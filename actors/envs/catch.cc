#include "actors/envs/catch.h"

#include <algorithm>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr int64_t kCells = 5;
constexpr int64_t kCell = 8;  // In pixels.
constexpr int64_t kSide = kCells * kCell;

}  // namespace

EnvSpec Catch::spec() const {
  return {
      *Spec::Create(
          {{.name = fields::kObs, .shape = {2, kSide, kSide}, .dtype = DType::kUint8, .stack = 2}}),
      3};
}

void Catch::Reset(Random& random) {
  ball_column_ = std::uniform_int_distribution<int64_t>(0, kCells - 1)(random);
  frames_.fill({0, kCells / 2});
}

absl::StatusOr<Environment::Outcome> Catch::Step(const Action& action, Random& /*random*/) {
  if (action.choice < 0 || action.choice > 2) return Invalid("catch has no action ", action.choice);
  frames_[0] = frames_[1];
  auto& [ball_row, paddle] = frames_[1];
  paddle = std::clamp<int64_t>(paddle + action.choice - 1, 0, kCells - 1);
  if (++ball_row < kCells - 1) return Outcome{};
  return Outcome{.reward = paddle == ball_column_ ? 1.0F : -1.0F, .terminated = true};
}

void Catch::Observe(std::span<uint8_t> row) const {
  std::ranges::fill(row, 0);
  for (size_t k = 0; k < frames_.size(); ++k) {
    const auto draw = [&](int64_t y, int64_t x, uint8_t shade) {
      for (int64_t line = y * kCell; line < (y + 1) * kCell; ++line) {
        std::fill_n(&row[(k * kSide + line) * kSide + x * kCell], kCell, shade);
      }
    };
    draw(kCells - 1, frames_[k].paddle, 128);
    draw(frames_[k].ball_row, ball_column_, 255);
  }
}

}  // namespace rollpack
