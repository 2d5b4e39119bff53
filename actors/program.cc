#include "actors/program.h"

#include "actors/actor_loop.h"
#include "actors/native_group.h"
#include "schema/exit_status.h"

namespace rollpack {
namespace {

absl::Status Run(const std::vector<std::string>& arguments, const PythonFinder& python) {
  if (arguments.size() < 3) return Invalid("start this program with `rollpack actor`");
  const bool checks = arguments[0] == "--check";
  const std::vector<std::string> overrides(arguments.begin() + (checks ? 2 : 3), arguments.end());
  RETURN_IF_ERROR(ReadEnvRequest("", overrides).status());
  const auto find = [&](const Welcome& welcome) -> absl::StatusOr<EnvSource> {
    ASSIGN_OR_RETURN(const EnvRequest request, ReadEnvRequest(welcome.env, overrides));
    if (request.is_python()) return python(request, welcome.flat);
    ASSIGN_OR_RETURN(const EnvironmentFactory factory, FindEnvironment(request));
    return NativeSource(factory);
  };
  if (!checks) {
    const std::chrono::duration<double> wait(std::stod(arguments[2]));
    return RunActorLoop({arguments[0], Security::Parse(arguments[1]), wait}, find);
  }
  ASSIGN_OR_RETURN(const EnvSource source, find({.env = arguments[1], .flat = true}));
  return source.spec.Check();
}

}  // namespace

int RunActorProgram(const std::vector<std::string>& arguments, const PythonFinder& python) {
  absl::Status ended;
  const int status = RunProgram([&] { return ended = Run(arguments, python); });
  return absl::IsUnavailable(ended) ? kNoLearner : status;
}

}  // namespace rollpack
