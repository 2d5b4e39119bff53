#include "actors/envs/pendulum.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// A rod of one metre and one kilogram, in seconds and radians.
constexpr double kGravity = 10;
constexpr double kTick = 0.05;
constexpr double kMaxSpeed = 8;
constexpr float kMaxTorque = 2;
using std::numbers::pi;

}  // namespace

EnvSpec Pendulum::spec() const {
  return {*Spec::Create({{fields::kObs, {3}}}), 1, {-kMaxTorque}, {kMaxTorque}};
}

void Pendulum::Reset(Random& random) {
  angle_ = std::uniform_real_distribution(-pi, pi)(random);
  speed_ = std::uniform_real_distribution(-1.0, 1.0)(random);
  steps_ = 0;
}

absl::StatusOr<Environment::Outcome> Pendulum::Step(const Action& action, Random& /*random*/) {
  if (action.values.size() != 1 || !(std::abs(action.values[0]) <= kMaxTorque)) {
    return Invalid("pendulum takes one torque from -2 to 2");
  }
  const double torque = action.values[0];
  const double from_upright = std::remainder(angle_, 2 * pi);
  const double cost = from_upright * from_upright + 0.1 * speed_ * speed_ + 0.001 * torque * torque;
  // Semi-implicit Euler: the angle moves by the new speed.
  speed_ = std::clamp(speed_ + (1.5 * kGravity * std::sin(angle_) + 3 * torque) * kTick, -kMaxSpeed,
                      kMaxSpeed);
  angle_ += speed_ * kTick;
  return Outcome{.reward = static_cast<float>(-cost), .truncated = ++steps_ >= max_episode_steps_};
}

void Pendulum::Observe(std::span<uint8_t> row) const {
  const std::array<float, 3> obs = {static_cast<float>(std::cos(angle_)),
                                    static_cast<float>(std::sin(angle_)),
                                    static_cast<float>(speed_)};
  std::memcpy(row.data(), obs.data(), sizeof(obs));
}

std::unique_ptr<EnvGroup> Pendulum::MakeGroup(int64_t size, uint64_t seed) const {
  return GroupOfCopies(*this, size, seed);
}

}  // namespace rollpack
