// Checks the meaning of a decoded message against what its session agreed on.
#ifndef ROLLPACK_SCHEMA_CHECKS_H_
#define ROLLPACK_SCHEMA_CHECKS_H_

#include <cstdint>

#include <absl/status/status.h>

#include "rollpack/env_spec.h"
#include "schema/messages.h"

namespace rollpack {

// Whether the largest Act and Actions of a group of `envs` environments fit in a message.
absl::Status CheckGroupFits(const EnvSpec& spec, int64_t envs);

// Array sizes, finite numbers, flags of 0 or 1, and a legal action in every row. A query may have
// up to `envs` rows.
absl::Status CheckAct(const Act& act, const EnvSpec& spec, int64_t envs);

// Array sizes, and actions in range.
absl::Status CheckActions(const Actions& reply, const EnvSpec& spec, int64_t envs);

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_CHECKS_H_
