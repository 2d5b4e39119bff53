// Configuration of the servers that are not learners (docs/service.md).
#ifndef ROLLPACK_SERVICE_CONFIGS_H_
#define ROLLPACK_SERVICE_CONFIGS_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/replay_options.h"
#include "rollpack/service/server_options.h"

namespace rollpack {

// Parses the settings of a rollpack.Server, most of which are passed on to its actors.
// `assignments` are KEY=VALUE.
absl::StatusOr<ServerOptions> ParseServerConfig(const std::vector<std::string>& assignments);

struct ServeConfig {
  ReplayOptions buffer;
  double save_seconds = 300;
  double timeout_seconds = 30;
  bool durable = false;
};

// Parses the configuration of `rollpack serve`. `source` names the TOML text in errors.
absl::StatusOr<ServeConfig> ParseServeConfig(const std::string& text, const std::string& source,
                                             const std::vector<std::string>& overrides);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_CONFIGS_H_
