// The environment of any board game in games/.
#ifndef ROLLPACK_ACTORS_ENVS_BOARD_ENV_H_
#define ROLLPACK_ACTORS_ENVS_BOARD_ENV_H_

#include <array>
#include <memory>
#include <string>

#include "actors/evaluation/match.h"
#include "actors/evaluation/own_score.h"
#include "actors/loop/native_group.h"
#include "actors/play/playable.h"
#include "rollpack/games/game_spec.h"
#include "rollpack/schema/status.h"

namespace rollpack {

template <BoardGame Rules>
class BoardEnv final : public Environment, public Playable, public OwnScore {
 public:
  EnvSpec spec() const override { return SpecOfGame<Rules>(); }

  void Reset(Random& /*random*/) override {
    position_ = {};
    mover_ = 0;
  }

  absl::StatusOr<Outcome> Step(const Action& action, Random& /*random*/) override {
    const auto move = static_cast<int32_t>(action.choice);
    if (action.choice < 0 || action.choice >= Rules::kActions || !position_.IsLegal(move))
      return Invalid(Rules::kName, ": action ", action.choice, " is illegal here");
    const MoveResult result = position_.Play(move);
    mover_ = 1 - mover_;
    return Outcome{.reward = result.reward, .terminated = result.ends_game};
  }

  void Observe(std::span<uint8_t> row) const override {
    position_.Observe(reinterpret_cast<bool*>(row.data()));
    for (int32_t action = 0; action < Rules::kActions; ++action)
      row[kObservationSize<Rules> + action] = position_.IsLegal(action) ? 1 : 0;
    row.back() = mover_;
  }

  // Where an action is a cell, an empty cell shows its number. Otherwise the columns are numbered.
  std::string Describe(int seat) const override {
    constexpr int32_t kCells = Rules::kRows * Rules::kColumns;
    constexpr bool kNumbersCells = Rules::kActions == kCells;
    std::array<bool, kObservationSize<Rules>> pieces = {};
    position_.Observe(pieces.data());
    std::string text = absl::StrCat("You are ", kMarks[seat], ".\n");
    for (int32_t cell = 0; cell < kCells; ++cell) {
      const std::string empty = kNumbersCells ? NameOfAction(cell) : ".";
      absl::StrAppend(&text, " ",
                      pieces[cell]            ? kMarks[mover_]
                      : pieces[kCells + cell] ? kMarks[1 - mover_]
                                              : empty,
                      (cell + 1) % Rules::kColumns == 0 ? "\n" : "");
    }
    if (kNumbersCells) return text;
    for (int32_t column = 0; column < Rules::kColumns; ++column)
      absl::StrAppend(&text, " ", NameOfAction(column));
    return text + "\n";
  }

  std::string NameOfAction(int64_t action) const override { return absl::StrCat(action + 1); }

  // By a match against random moves.
  absl::StatusOr<Report> Score(const AskPolicy& ask, int64_t episodes,
                               uint64_t seed) const override {
    const EnvSource source = NativeSource([] { return std::make_unique<BoardEnv>(); });
    ASSIGN_OR_RETURN(Report report, PlayMatch(source, PolicyPlayer(ask),
                                              RandomPlayer(source.spec, seed), {episodes, seed}));
    report.opponent = "random";
    return report;
  }

 private:
  static constexpr std::array kMarks = {"X", "O"};

  Rules position_ = {};
  uint8_t mover_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENVS_BOARD_ENV_H_
