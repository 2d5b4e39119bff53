#include "actors/cartpole.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "schema/status.h"

namespace rollpack {
namespace {

// In metres, kilograms, seconds and radians.
constexpr double kGravity = 9.8;
constexpr double kPoleMass = 0.1;
constexpr double kTotalMass = 1.0 + kPoleMass;
constexpr double kHalfPole = 0.5;
constexpr double kPush = 10.0;
constexpr double kTick = 0.02;
constexpr double kMaxPosition = 2.4;
constexpr double kMaxAngle = 12 * std::numbers::pi / 180;

}  // namespace

EnvSpec CartPole::spec() const { return {*Spec::Create({{fields::kObs, {4}}}), 2}; }

void CartPole::Reset(Random& random) {
  std::uniform_real_distribution<double> near_zero(-0.05, 0.05);
  ResetTo({near_zero(random), near_zero(random), near_zero(random), near_zero(random)});
}

void CartPole::ResetTo(const State& state) {
  state_ = state;
  steps_ = 0;
}

absl::StatusOr<Environment::Outcome> CartPole::Step(const Action& taken, Random& /*random*/) {
  const int64_t action = taken.choice;
  if (action != 0 && action != 1) return Invalid("cartpole has no action ", action);
  const double sine = std::sin(state_.angle);
  const double cosine = std::cos(state_.angle);
  const double swing = kPoleMass * kHalfPole * state_.angular_velocity * state_.angular_velocity;
  const double drive = ((action == 1 ? kPush : -kPush) + swing * sine) / kTotalMass;
  const double angular_acceleration =
      (kGravity * sine - cosine * drive) /
      (kHalfPole * (4.0 / 3.0 - kPoleMass * cosine * cosine / kTotalMass));
  const double acceleration =
      drive - kPoleMass * kHalfPole * angular_acceleration * cosine / kTotalMass;

  // Explicit Euler: positions move by the old velocities.
  state_ = {state_.position + kTick * state_.velocity, state_.velocity + kTick * acceleration,
            state_.angle + kTick * state_.angular_velocity,
            state_.angular_velocity + kTick * angular_acceleration};
  return Outcome{
      .reward = 1,
      .terminated = std::abs(state_.position) > kMaxPosition || std::abs(state_.angle) > kMaxAngle,
      .truncated = ++steps_ >= max_episode_steps_};
}

void CartPole::Observe(std::span<uint8_t> row) const {
  const std::array<float, 4> obs = {
      static_cast<float>(state_.position), static_cast<float>(state_.velocity),
      static_cast<float>(state_.angle), static_cast<float>(state_.angular_velocity)};
  std::memcpy(row.data(), obs.data(), sizeof(obs));
}

}  // namespace rollpack
