// The fields that a server can record.
#ifndef ROLLPACK_SERVICE_RECORDED_SPEC_H_
#define ROLLPACK_SERVICE_RECORDED_SPEC_H_

#include <set>
#include <string>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"

namespace rollpack {

// Each field of the observation and its `next_X`, then action, log_prob, reward, terminated,
// truncated and policy_version.
absl::StatusOr<Spec> RecordedSpec(const EnvSpec& env);
// As above, but only the fields in `names`. Names that the environment lacks are skipped.
absl::StatusOr<Spec> RecordedSpec(const EnvSpec& env, const std::set<std::string>& names);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_RECORDED_SPEC_H_
