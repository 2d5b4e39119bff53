// A falling ball and a paddle, seen as stacked images.
#ifndef ROLLPACK_ACTORS_ENVS_CATCH_H_
#define ROLLPACK_ACTORS_ENVS_CATCH_H_

#include <array>

#include "rollpack/environment.h"

namespace rollpack {

// On a board of 5 by 5 cells. Action 0 moves left, 1 stays and 2 moves right. The fourth step pays
// 1 for a catch and -1 for a miss. `obs` is the last two frames, each of 40 by 40 pixels.
class Catch final : public Environment {
 public:
  EnvSpec spec() const override;
  void Reset(Random& random) override;
  absl::StatusOr<Outcome> Step(const Action& action, Random& random) override;
  void Observe(std::span<uint8_t> row) const override;

 private:
  struct Frame {
    int64_t ball_row = 0;
    int64_t paddle = 0;
  };

  int64_t ball_column_ = 0;
  std::array<Frame, 2> frames_ = {};
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENVS_CATCH_H_
