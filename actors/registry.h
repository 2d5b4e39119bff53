// The built-in environments, by name.
#ifndef ROLLPACK_ACTORS_REGISTRY_H_
#define ROLLPACK_ACTORS_REGISTRY_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/environment.h"

namespace rollpack {

// A run's [env] table.
struct EnvRequest {
  std::string name;
  std::string kwargs;          // As TOML.
  bool is_own_choice = false;  // Whether the name is from this process's command line.

  bool is_python() const { return name.find(':') != std::string::npos; }
};

// `env` is the table as TOML, and `overrides` are "env.KEY=VALUE".
absl::StatusOr<EnvRequest> ReadEnvRequest(const std::string& env,
                                          const std::vector<std::string>& overrides);

std::vector<std::string> EnvironmentNames();
absl::StatusOr<EnvironmentFactory> FindEnvironment(const EnvRequest& request);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_REGISTRY_H_
