// A pole balanced on a cart, with the dynamics and limits of Gymnasium's CartPole-v1.
#ifndef ROLLPACK_ACTORS_ENVS_CARTPOLE_H_
#define ROLLPACK_ACTORS_ENVS_CARTPOLE_H_

#include "actors/loop/native_group.h"

namespace rollpack {

// Action 0 pushes left and 1 right. Every step has a reward of 1, including the last.
class CartPole final : public ArrayEnvironment {
 public:
  struct State {
    double position = 0;
    double velocity = 0;
    double angle = 0;
    double angular_velocity = 0;
  };

  explicit CartPole(int64_t max_episode_steps) : max_episode_steps_(max_episode_steps) {}

  EnvSpec spec() const override;
  void Reset(Random& random) override;
  void ResetTo(const State& state);
  absl::StatusOr<Outcome> Step(const Action& taken, Random& random) override;
  void Observe(std::span<uint8_t> row) const override;
  std::unique_ptr<EnvGroup> MakeGroup(int64_t size, uint64_t seed) const override;

 private:
  int64_t max_episode_steps_;
  int64_t steps_ = 0;
  State state_;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENVS_CARTPOLE_H_
