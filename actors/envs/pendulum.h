// A pendulum to swing up, with the dynamics and limits of Gymnasium's Pendulum-v1.
#ifndef ROLLPACK_ACTORS_ENVS_PENDULUM_H_
#define ROLLPACK_ACTORS_ENVS_PENDULUM_H_

#include "actors/loop/native_group.h"

namespace rollpack {

// The action is a torque from -2 to 2. The reward penalizes the angle from upright, the speed and
// the torque.
class Pendulum final : public ArrayEnvironment {
 public:
  explicit Pendulum(int64_t max_episode_steps) : max_episode_steps_(max_episode_steps) {}

  EnvSpec spec() const override;
  void Reset(Random& random) override;
  absl::StatusOr<Outcome> Step(const Action& action, Random& random) override;
  void Observe(std::span<uint8_t> row) const override;
  std::unique_ptr<EnvGroup> MakeGroup(int64_t size, uint64_t seed) const override;

 private:
  int64_t max_episode_steps_;
  int64_t steps_ = 0;
  double angle_ = 0;
  double speed_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENVS_PENDULUM_H_
