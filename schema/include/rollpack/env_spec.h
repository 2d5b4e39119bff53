// Describes an environment's observations and actions.
#ifndef ROLLPACK_ENV_SPEC_H_
#define ROLLPACK_ENV_SPEC_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/spec.h"

namespace rollpack {

// The names of observation fields, and of what a recorded row adds to them.
namespace fields {
inline constexpr const char* kObs = "obs";                 // The policy's input.
inline constexpr const char* kValueObs = "value_obs";      // The critic's input, if it differs.
inline constexpr const char* kActionMask = "action_mask";  // bool[actions]; true means legal.
inline constexpr const char* kPlayer = "player";           // uint8: who moves, 0 or 1.
inline constexpr const char* kAction = "action";
inline constexpr const char* kLogProb = "log_prob";  // The action's, under the behaviour policy.
inline constexpr const char* kReward = "reward";
inline constexpr const char* kTerminated = "terminated";
inline constexpr const char* kTruncated = "truncated";
inline constexpr const char* kPolicyVersion = "policy_version";
inline constexpr const char* kNextPrefix = "next_";  // `next_X` is the successor of `X`.
}  // namespace fields

struct EnvSpec {
  static constexpr int64_t kMaxActions = 1 << 16;
  static constexpr int64_t kMaxAgents = 1 << 12;

  // Holds `obs` or several `obs.KEY`, and optionally `value_obs`, `action_mask` and `player`. With
  // `player`, the environment is a two-player zero-sum game: each reward goes to the player who
  // moved, and the opponent loses as much.
  Spec observation;
  // A discrete action is a number from 0 to `actions` - 1. If `low` and `high` are set, an action
  // is continuous, and is `actions` real values with those bounds.
  int64_t actions = 0;
  std::vector<float> low = {};
  std::vector<float> high = {};
  // The most steps that an episode can have, or 0 if that is not known.
  int64_t longest_episode = 0;
  // Records how a Python environment's own observation was turned into `obs`, so that `load_policy`
  // can do the same.
  std::string layout = {};
  // Likewise, records how the values of an action are nested, unless the action is a vector.
  std::string action_layout = {};
  // Makes the action composite: it has bounds like a continuous action, but value `i` is a whole
  // number from 0 to choices[i] - 1, unless choices[i] is 0. `action_mask` then has an entry for
  // each choice of each such value. Empty for other actions.
  std::vector<int64_t> choices = {};
  // Each environment has a row for each of its agents, in every message and request.
  int64_t agents = 1;

  // Whether an action travels as real values, as a composite action does too.
  bool is_continuous() const { return !low.empty(); }
  bool is_composite() const { return !choices.empty(); }
  // The number of entries in `action_mask`.
  int64_t mask_size() const;
  absl::Status Check() const;
  // Fails, naming the first difference, unless `other` matches this spec.
  absl::Status Expect(const EnvSpec& other) const;

  bool operator==(const EnvSpec&) const = default;
};

}  // namespace rollpack

#endif  // ROLLPACK_ENV_SPEC_H_
