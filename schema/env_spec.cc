#include "rollpack/env_spec.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "rollpack/schema/status.h"

namespace rollpack {

namespace {

absl::Status CheckChoices(const EnvSpec& spec) {
  bool fits = spec.choices.size() == spec.low.size();
  for (size_t i = 0; fits && i < spec.choices.size(); ++i) {
    const int64_t count = spec.choices[i];
    fits = count == 0 || (count > 0 && count <= EnvSpec::kMaxActions && spec.low[i] == 0 &&
                          spec.high[i] == static_cast<float>(count - 1));
  }
  if (fits && spec.mask_size() > 0 && spec.mask_size() <= EnvSpec::kMaxActions)
    return absl::OkStatus();
  return Invalid("a composite action needs 1 to ", EnvSpec::kMaxActions,
                 " choices in all, and bounds from 0 to each value's last choice");
}

}  // namespace

int64_t EnvSpec::mask_size() const {
  return is_continuous() ? std::reduce(choices.begin(), choices.end()) : actions;
}

absl::Status EnvSpec::Check() const {
  if (agents < 1 || agents > kMaxAgents)
    return Invalid("an environment needs 1 to ", kMaxAgents, " agents, got ", agents);
  if (agents > 1 && observation.Find(fields::kPlayer))
    return FieldError(fields::kPlayer, "is for a game whose two players share one row");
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
  for (const std::string& text : {layout, action_layout}) {
    if (text.size() <= kLongestLayout && std::ranges::all_of(text, is_plain)) continue;
    return Invalid("a layout is printable ASCII, of ", kLongestLayout, " bytes at most");
  }
  if (is_continuous() || !high.empty()) {
    if (std::ssize(low) != actions || !std::ranges::equal(low, high, std::less_equal())) {
      return Invalid("continuous actions need ", actions, " bounds, each from low to high");
    }
    if (observation.Find(fields::kActionMask) && !is_composite()) {
      return FieldError(fields::kActionMask, "continuous actions have none");
    }
  }
  if (is_composite()) RETURN_IF_ERROR(CheckChoices(*this));
  const std::array<Field, 2> fixed = {
      {{fields::kActionMask, {mask_size()}, DType::kBool}, {fields::kPlayer, {}, DType::kUint8}}};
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
  if (other.choices != choices) return Invalid("its actions have other choices");
  if (other.agents != agents) return Invalid("got ", other.agents, " agents, expected ", agents);
  if (other.layout != layout) return Invalid("its observation is made of other parts");
  // Actors and runs of the first release have no action layout.
  if (!action_layout.empty() && !other.action_layout.empty() &&
      other.action_layout != action_layout)
    return Invalid("its actions have another shape");
  if (other.longest_episode != longest_episode) {
    return Invalid("got a longest episode of ", other.longest_episode, " steps, expected ",
                   longest_episode);
  }
  return absl::OkStatus();
}

}  // namespace rollpack
