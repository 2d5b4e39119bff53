// Resolves a configuration for the launcher, without the time that LibTorch takes to load.
//   rollpack-config FILE [KEY=VALUE ...]
// Prints JSON: the resolved TOML, its [env] table, env.name as TOML, and the number of actors.

#include <cstdio>

#include <nlohmann/json.hpp>

#include "learner/config.h"
#include "schema/exit_status.h"
#include "schema/files.h"
#include "schema/settings.h"

namespace rollpack {
namespace {

absl::Status Resolve(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return Invalid("start this program with `rollpack train`");
  const absl::StatusOr<std::string> text = ReadFile(arguments[0]);
  if (!text.ok()) return Invalid(text.status().message());
  ASSIGN_OR_RETURN(const Config config, ParseConfig(*text, Quote(arguments[0]),
                                                    {arguments.begin() + 1, arguments.end()}));
  const std::string resolved = FormatConfig(config);
  RETURN_IF_ERROR(ParseConfig(resolved, "the configuration with its overrides").status());
  const nlohmann::json answer = {{"toml", resolved},
                                 {"env", config.env.toml},
                                 {"env_name", FormatToml(toml::value(config.env.name))},
                                 {"actors", config.actors.count}};
  std::puts(answer.dump().c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Resolve); }
