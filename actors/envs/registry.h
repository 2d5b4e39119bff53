// The built-in environments, by name.
#ifndef ROLLPACK_ACTORS_ENVS_REGISTRY_H_
#define ROLLPACK_ACTORS_ENVS_REGISTRY_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/actors/env_group.h"
#include "rollpack/environment.h"

namespace rollpack {

// `env` is the [env] table as TOML, and `overrides` are "env.KEY=VALUE".
absl::StatusOr<EnvRequest> ReadEnvRequest(const std::string& env,
                                          const std::vector<std::string>& overrides);

std::vector<std::string> EnvironmentNames();
absl::StatusOr<EnvironmentFactory> FindEnvironment(const EnvRequest& request);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENVS_REGISTRY_H_
