// The program behind `rollpack actor`, which checks the arguments that users type.
#ifndef ROLLPACK_ACTORS_PROGRAM_H_
#define ROLLPACK_ACTORS_PROGRAM_H_

#include <functional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "actors/env_group.h"
#include "actors/registry.h"

namespace rollpack {

// An actor ends with this status if no learner came, or it failed: a restart would not help.
inline constexpr int kNoLearner = 3;

using PythonFinder = std::function<absl::StatusOr<EnvSource>(const EnvRequest&, bool flat)>;

// Its arguments are one of:
//   ADDRESS SECURITY WAIT_SECONDS [env.KEY=VALUE ...]
//   --check ENV_TOML env.name=NAME
// Prints any error, and returns the exit status.
int RunActorProgram(const std::vector<std::string>& arguments, const PythonFinder& python);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_PROGRAM_H_
