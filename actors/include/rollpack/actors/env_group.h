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
#include "rollpack/schema/messages.h"

namespace rollpack {

// A new group has every environment reset. Step resets each environment whose episode ends.
class EnvGroup {
 public:
  virtual ~EnvGroup() = default;

  // The number of rows: one for each agent of each environment.
  virtual int64_t size() const = 0;
  // The next Act to send, without its group and sequence numbers. Its spans are valid until Step.
  virtual Act act() const = 0;

  // The caller must have validated `reply` for this group. Continuous values are clipped to their
  // bounds.
  absl::Status Step(const Actions& reply, const EnvSpec& spec) {
    clipped_.resize(reply.values.size());
    for (size_t i = 0; i < clipped_.size() && spec.is_continuous(); ++i) {
      clipped_[i] =
          std::clamp(reply.values[i], spec.low[i % spec.actions], spec.high[i % spec.actions]);
    }
    return spec.is_continuous() ? Apply({}, clipped_) : Apply(reply.actions, {});
  }

 private:
  // Steps every environment. `choices` holds discrete actions and `values` continuous actions, so
  // one of the two is empty.
  virtual absl::Status Apply(std::span<const int64_t> choices, std::span<const float> values) = 0;

  std::vector<float> clipped_;
};

// A run's [env] table.
struct EnvRequest {
  std::string name;
  std::string kwargs;                 // As TOML.
  bool is_from_command_line = false;  // Whether the name is from this process's command line.
  std::string adapters = {};          // env.wrappers and env.ignore, as TOML.
  bool wrappers_are_from_command_line = false;

  bool is_python() const { return name.find(':') != std::string::npos; }
};

// How the environments of one session will be used.
struct EnvUse {
  enum class Role : uint8_t { kTrain, kEval, kCheck };

  Role role;
  const Welcome& welcome;
  // The size and the seed of the first group that the session will ask for. A source that has to
  // make environments to learn their spec makes that group, and so makes none in vain.
  int64_t first_size;
  uint64_t first_seed;
};

// One kind of environment.
struct EnvSource {
  EnvSpec spec;
  // Creates a group of `size` environments. The group may be larger if the environments come in
  // vector environments of a fixed size.
  std::function<absl::StatusOr<std::unique_ptr<EnvGroup>>(int64_t size, uint64_t seed)> make;
  // Creates one environment. Null unless the environment is written in C++.
  EnvironmentFactory single = nullptr;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENV_GROUP_H_
