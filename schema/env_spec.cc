#include "rollpack/env_spec.h"

#include <algorithm>
#include <array>
#include <functional>

#include "schema/status.h"

namespace rollpack {

absl::Status EnvSpec::Check() const {
  if (actions < 1 || actions > kMaxActions) {
    return Invalid("an environment needs 1 to ", kMaxActions, " actions, got ", actions);
  }
  if (!observation.Find(fields::kObs)) return FieldError(fields::kObs, "is missing");
  if (is_continuous() || !high.empty()) {
    if (std::ssize(low) != actions || !std::ranges::equal(low, high, std::less_equal())) {
      return Invalid("continuous actions need ", actions, " bounds, each from low to high");
    }
    if (observation.Find(fields::kActionMask)) {
      return FieldError(fields::kActionMask, "continuous actions have none");
    }
  }
  const std::array<Field, 2> fixed = {
      {{fields::kActionMask, {actions}, DType::kBool}, {fields::kPlayer, {}, DType::kUint8}}};
  for (const Field& field : observation.fields()) {
    if (const auto* same = std::ranges::find(fixed, field.name, &Field::name);
        same != fixed.end()) {
      if (field.shape == same->shape && field.dtype == same->dtype) continue;
      return FieldError(field.name, "got ", field.TypeString(), ", expected ", same->TypeString());
    }
    if (field.name != fields::kObs && field.name != fields::kValueObs) {
      return FieldError(field.name,
                        "an observation holds only obs, value_obs, action_mask and player");
    }
  }
  return absl::OkStatus();
}

absl::Status EnvSpec::Expect(const EnvSpec& other) const {
  RETURN_IF_ERROR(observation.Expect(other.observation));
  if (other.actions != actions) {
    return Invalid("got ", other.actions, " actions, expected ", actions);
  }
  if (other.low != low || other.high != high) return Invalid("its actions have other bounds");
  if (other.longest_episode != longest_episode) {
    return Invalid("got a longest episode of ", other.longest_episode, " steps, expected ",
                   longest_episode);
  }
  return absl::OkStatus();
}

}  // namespace rollpack
