// The configurations of servers that are no learner (docs/service.md).
#ifndef ROLLPACK_SERVICE_CONFIGS_H_
#define ROLLPACK_SERVICE_CONFIGS_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/replay_options.h"
#include "service/server_options.h"

namespace rollpack {

// For rollpack.Server: what actors are told. `assignments` are KEY=VALUE.
absl::StatusOr<ServerOptions> ParseServerConfig(const std::vector<std::string>& assignments);

struct ServeConfig {
  ReplayOptions buffer;
  double save_seconds = 300;
  double timeout_seconds = 30;
};

// For `rollpack serve`. `source` names the TOML text in errors.
absl::StatusOr<ServeConfig> ParseServeConfig(const std::string& text, const std::string& source,
                                             const std::vector<std::string>& overrides);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_CONFIGS_H_
