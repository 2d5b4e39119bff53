// The built-in environments, by name.
#ifndef ROLLPACK_ACTORS_REGISTRY_H_
#define ROLLPACK_ACTORS_REGISTRY_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/environment.h"

namespace rollpack {

using EnvironmentFactory = std::function<std::unique_ptr<Environment>()>;

std::vector<std::string> EnvironmentNames();

// What can be said of overrides before the table that they change is known.
absl::Status CheckOverrides(const std::vector<std::string>& overrides);

// `env` is a run's [env] table as TOML, and `overrides` are "env.KEY=VALUE".
absl::StatusOr<EnvironmentFactory> FindEnvironment(const std::string& env,
                                                   const std::vector<std::string>& overrides = {});

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_REGISTRY_H_
