// What an environment shows and what it can be told.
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
inline constexpr const char* kLogProb = "log_prob";  // Of the action, under the behaviour policy.
inline constexpr const char* kReward = "reward";
inline constexpr const char* kTerminated = "terminated";
inline constexpr const char* kTruncated = "truncated";
inline constexpr const char* kPolicyVersion = "policy_version";
inline constexpr const char* kNextPrefix = "next_";  // `next_X` is the successor of `X`.
}  // namespace fields

struct EnvSpec {
  static constexpr int64_t kMaxActions = 1 << 16;

  // `obs` or several `obs.KEY`, and optionally `value_obs`, `action_mask` and `player`. With
  // `player` it is a game for two, in which a reward is the mover's, and the other loses as much.
  Spec observation;
  // Actions are the numbers from 0 to `actions` - 1, or with bounds, that many real values.
  int64_t actions = 0;
  std::vector<float> low = {};
  std::vector<float> high = {};
  // In steps. 0 if it is not known.
  int64_t longest_episode = 0;
  // How `obs` was made of a Python environment's own observation, for `load_policy` to repeat.
  std::string layout = {};

  bool is_continuous() const { return !low.empty(); }
  absl::Status Check() const;
  // Names the first way in which `other` departs from this spec.
  absl::Status Expect(const EnvSpec& other) const;

  bool operator==(const EnvSpec&) const = default;
};

}  // namespace rollpack

#endif  // ROLLPACK_ENV_SPEC_H_
