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
  const auto is_obs = [](const Field& field) {
    return field.name == fields::kObs || field.name.starts_with("obs.");
  };
  if (std::ranges::none_of(observation.fields(), is_obs))
    return FieldError(fields::kObs, "is missing");
  constexpr size_t kLongestLayout = 1 << 16;
  const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (layout.size() > kLongestLayout || !std::ranges::all_of(layout, is_plain)) {
    return Invalid("a layout is printable ASCII, of ", kLongestLayout, " bytes at most");
  }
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
    if (!is_obs(field) && field.name != fields::kValueObs) {
      return FieldError(
          field.name, "an observation holds only obs, obs.KEY, value_obs, action_mask and player");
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
  if (other.layout != layout) return Invalid("its observation is made of other parts");
  if (other.longest_episode != longest_episode) {
    return Invalid("got a longest episode of ", other.longest_episode, " steps, expected ",
                   longest_episode);
  }
  return absl::OkStatus();
}

}  // namespace rollpack
