// Resolves a configuration for the launcher, without the time that LibTorch takes to load.
//   rollpack-config FILE [KEY=VALUE ...]
// Prints JSON with the members of Resolved, in python/rollpack/_run/configs.py.

#include <cstdio>

#include <nlohmann/json.hpp>

#include "rollpack/learner/config.h"
#include "rollpack/schema/exit_status.h"
#include "rollpack/schema/files.h"
#include "rollpack/schema/settings.h"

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
  ASSIGN_OR_RETURN(const toml::table env, ParseToml(config.env.toml, "[env]"));
  std::vector<std::string> imports;
  for (const char* key : {"name", "wrappers"}) {
    if (env.contains(key))
      imports.push_back(absl::StrCat("env.", key, "=", FormatToml(*env.get(key))));
  }
  const nlohmann::json answer = {{"toml", resolved},
                                 {"env", config.env.toml},
                                 {"env_imports", imports},
                                 {"network", config.model.is_users() ? config.model.type : ""},
                                 {"actors", config.actors.count},
                                 {"learners", config.learner.count},
                                 {"timeout_seconds", config.actors.timeout_seconds},
                                 {"algorithm", config.learner.algorithm},
                                 {"unused_keys", UnusedKeys(config)}};
  std::puts(answer.dump().c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Resolve); }
