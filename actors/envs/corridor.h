// The smallest task with an action mask and a critic that sees more than the policy.
#ifndef ROLLPACK_ACTORS_ENVS_CORRIDOR_H_
#define ROLLPACK_ACTORS_ENVS_CORRIDOR_H_

#include "rollpack/environment.h"

namespace rollpack {

// A walk from the left end of a row of cells to the right end. Action 0 steps left, which is
// illegal at the wall, and 1 steps right. Every step costs 1, so the best return is 1 - length.
// `obs` marks the cell; `value_obs` adds the elapsed fraction of the time limit, which is 4 *
// length steps.
class Corridor final : public Environment {
 public:
  explicit Corridor(int64_t length) : length_(length) {}

  EnvSpec spec() const override;
  void Reset(Random& random) override;
  absl::StatusOr<Outcome> Step(const Action& taken, Random& random) override;
  void Observe(std::span<uint8_t> row) const override;

 private:
  int64_t time_limit() const { return 4 * length_; }

  int64_t length_;
  int64_t cell_ = 0;
  int64_t steps_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENVS_CORRIDOR_H_
