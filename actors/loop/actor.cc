#include "rollpack/actor.h"

#include <absl/strings/numbers.h>

#include "actors/loop/actor_loop.h"
#include "actors/loop/native_group.h"
#include "rollpack/schema/exit_status.h"

namespace rollpack {
namespace {

absl::StatusOr<ActorOptions> ParseArguments(const std::vector<std::string>& arguments) {
  constexpr const char* kUsage =
      "expected --connect ADDRESS [--keys DIR | --insecure] [--wait SECONDS]";
  ActorOptions options;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t equals = arguments[i].find('=');
    const std::string flag = arguments[i].substr(0, equals);
    if (arguments[i] == "--insecure") {
      options.insecure = true;
      continue;
    }
    const std::string value = equals != std::string::npos ? arguments[i].substr(equals + 1)
                              : i + 1 < arguments.size()  ? arguments[++i]
                                                          : "";
    if (flag == "--connect") {
      options.address = value;
    } else if (flag == "--keys" && !value.empty()) {
      options.keys = value;
    } else if (double seconds = 0;
               flag == "--wait" && absl::SimpleAtod(value, &seconds) && seconds > 0) {
      options.wait = std::chrono::duration<double>(seconds);
    } else {
      return Invalid(Quote(flag), ": ", kUsage);
    }
  }
  if (options.address.empty()) return Invalid(kUsage);
  return options;
}

}  // namespace

absl::Status RunActor(const ActorOptions& options, const EnvironmentFactory& factory) {
  EnvSource source = NativeSource(factory);
  RETURN_IF_ERROR(source.spec.Check());
  return RunActorLoop({options.address, {options.keys, options.insecure}, options.wait},
                      [&](const EnvUse& /*use*/) { return source; });
}

int ActorMain(int argc, char** argv, const EnvironmentFactory& factory) {
  return RunProgram(argc, argv, [&](const std::vector<std::string>& arguments) {
    const absl::StatusOr<ActorOptions> options = ParseArguments(arguments);
    return options.ok() ? RunActor(*options, factory) : options.status();
  });
}

}  // namespace rollpack
