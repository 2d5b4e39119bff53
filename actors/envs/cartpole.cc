#include "actors/envs/cartpole.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// In metres, kilograms, seconds and radians.
constexpr double kGravity = 9.8;
constexpr double kPoleMass = 0.1;
constexpr double kOverTotalMass = 1 / (1.0 + kPoleMass);
constexpr double kHalfPole = 0.5;
constexpr double kPush = 10.0;
constexpr double kTick = 0.02;
constexpr double kMaxPosition = 2.4;
constexpr double kMaxAngle = 12 * std::numbers::pi / 180;

// During an episode the angle is small, and there Taylor's series are exact to rounding.
std::pair<double, double> SineAndCosine(double angle) {
  if (std::abs(angle) > 0.25) return {std::sin(angle), std::cos(angle)};
  const double s = angle * angle;
  return {
      angle + angle * s *
                  (-1.0 / 6 +
                   s * (1.0 / 120 + s * (-1.0 / 5040 + s * (1.0 / 362880 - s * (1.0 / 39916800))))),
      1 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s * (1.0 / 40320 - s * (1.0 / 3628800)))))};
}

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
  const auto [sine, cosine] = SineAndCosine(state_.angle);
  const double swing = kPoleMass * kHalfPole * state_.angular_velocity * state_.angular_velocity;
  const double drive =
      (kPush * static_cast<double>(2 * action - 1) + swing * sine) * kOverTotalMass;
  const double angular_acceleration =
      (kGravity * sine - cosine * drive) /
      (kHalfPole * (4.0 / 3.0 - kPoleMass * cosine * cosine * kOverTotalMass));
  const double acceleration =
      drive - kPoleMass * kHalfPole * angular_acceleration * cosine * kOverTotalMass;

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

std::unique_ptr<EnvGroup> CartPole::MakeGroup(int64_t size, uint64_t seed) const {
  return GroupOfCopies(*this, size, seed);
}

}  // namespace rollpack
