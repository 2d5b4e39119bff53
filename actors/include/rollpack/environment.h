// The interface of an environment that is written in C++.
#ifndef ROLLPACK_ENVIRONMENT_H_
#define ROLLPACK_ENVIRONMENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <span>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"

namespace rollpack {

// One copy of an environment. All its randomness comes from the generator that it is handed.
class Environment {
 public:
  using Random = std::mt19937_64;

  // A discrete action in `choice`, or a continuous action in `values`, which lie within their
  // bounds.
  struct Action {
    // NOLINTBEGIN(google-explicit-constructor)
    Action(int64_t chosen) : choice(chosen) {}
    Action(std::span<const float> real) : values(real) {}
    // NOLINTEND(google-explicit-constructor)

    int64_t choice = -1;
    std::span<const float> values;
  };

  struct Outcome {
    float reward = 0;
    bool terminated = false;  // The episode is over, and nothing follows its last state.
    bool truncated = false;   // The episode was cut short, so its last state still has a value.
  };

  virtual ~Environment() = default;

  virtual EnvSpec spec() const = 0;
  virtual void Reset(Random& random) = 0;
  // Fails on an illegal action. After an episode's end, Observe shows its final state until Reset.
  virtual absl::StatusOr<Outcome> Step(const Action& action, Random& random) = 0;
  // Writes every byte of one packed row of `spec().observation`.
  virtual void Observe(std::span<uint8_t> row) const = 0;
};

using EnvironmentFactory = std::function<std::unique_ptr<Environment>()>;

}  // namespace rollpack

#endif  // ROLLPACK_ENVIRONMENT_H_
