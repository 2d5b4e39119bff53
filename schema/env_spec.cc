#include "rollpack/env_spec.h"

#include "schema/status.h"

namespace rollpack {

absl::Status EnvSpec::Check() const {
  if (actions < 1 || actions > kMaxActions) {
    return Invalid("an environment needs 1 to ", kMaxActions, " actions, got ", actions);
  }
  if (!observation.Find(fields::kObs)) return FieldError(fields::kObs, "is missing");
  const Field mask{.name = fields::kActionMask, .shape = {actions}, .dtype = DType::kBool};
  for (const Field& field : observation.fields()) {
    if (field.name == mask.name) {
      if (field == mask) continue;
      return FieldError(field.name, "got ", field.TypeString(), ", expected ", mask.TypeString());
    }
    if (field.name != fields::kObs && field.name != fields::kValueObs) {
      return FieldError(field.name, "an observation holds only obs, value_obs and action_mask");
    }
  }
  return absl::OkStatus();
}

absl::Status EnvSpec::Expect(const EnvSpec& other) const {
  RETURN_IF_ERROR(observation.Expect(other.observation));
  if (other.actions != actions) {
    return Invalid("got ", other.actions, " actions, expected ", actions);
  }
  return absl::OkStatus();
}

}  // namespace rollpack
