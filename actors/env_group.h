// Environments that step together and travel in one message.
#ifndef ROLLPACK_ACTORS_ENV_GROUP_H_
#define ROLLPACK_ACTORS_ENV_GROUP_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/environment.h"
#include "schema/messages.h"

namespace rollpack {

// Starts with every environment reset, and resets those whose episodes end.
class EnvGroup {
 public:
  virtual ~EnvGroup() = default;

  virtual int64_t size() const = 0;
  // What to send next, apart from its group and sequence. Valid until Step.
  virtual Act act() const = 0;

  // `reply` has been checked against the group. Continuous values are clipped to their bounds.
  absl::Status Step(const Actions& reply, const EnvSpec& spec) {
    clipped_.resize(reply.values.size());
    for (size_t i = 0; i < clipped_.size() && spec.is_continuous(); ++i) {
      clipped_[i] =
          std::clamp(reply.values[i], spec.low[i % spec.actions], spec.high[i % spec.actions]);
    }
    return spec.is_continuous() ? Apply({}, clipped_) : Apply(reply.actions, {});
  }

 private:
  // One of the two is empty.
  virtual absl::Status Apply(std::span<const int64_t> choices, std::span<const float> values) = 0;

  std::vector<float> clipped_;
};

// One kind of environment.
struct EnvSource {
  EnvSpec spec;
  // A group may be larger than `size`, if its environments only come in larger lots.
  std::function<absl::StatusOr<std::unique_ptr<EnvGroup>>(int64_t size, uint64_t seed)> make;
  EnvironmentFactory single = nullptr;  // If it is written in C++.
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENV_GROUP_H_
