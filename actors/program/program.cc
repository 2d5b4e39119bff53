#include "rollpack/actors/program.h"

#include "actors/envs/registry.h"
#include "actors/evaluation/evaluation.h"
#include "actors/loop/actor_loop.h"
#include "actors/loop/native_group.h"
#include "actors/play/opponents.h"
#include "rollpack/schema/exit_status.h"
#include "rollpack/schema/files.h"

namespace rollpack {
namespace {

absl::Status CheckEnvironment(const std::vector<std::string>& arguments, const EnvFinder& find) {
  ASSIGN_OR_RETURN(const std::string env, ReadFile(arguments[0]));
  const Welcome welcome = {.env = env,
                           .envs = 1,
                           .timeout_ms = static_cast<uint32_t>(1000 * std::stod(arguments[2])),
                           .flat = true};
  ASSIGN_OR_RETURN(const EnvSource source, find({EnvUse::Role::kCheck, welcome, 1, 0}));
  RETURN_IF_ERROR(source.spec.Check());
  Encoder encoder;
  const std::span<const uint8_t> message = encoder.Encode(Declare{source.spec});
  ASSIGN_OR_RETURN(const File file, OpenFile(arguments[1], "w"));
  std::fwrite(message.data(), 1, message.size(), file.get());
  return std::fflush(file.get()) == 0 ? absl::OkStatus()
                                      : SystemError("cannot write the environment's spec");
}

absl::Status Run(const std::vector<std::string>& all, const PythonHost& python) {
  const std::string mode = all.empty() ? "" : all[0];
  const int64_t mode_size = mode == "--evaluate" ? 5 : mode == "--check" ? 1 : 0;
  if (std::ssize(all) < mode_size + 3) return Invalid("start this program with `rollpack actor`");
  const std::vector<std::string> arguments(all.begin() + mode_size, all.end());
  const std::vector<std::string> overrides(arguments.begin() + 3, arguments.end());
  RETURN_IF_ERROR(ReadEnvRequest("", overrides).status());
  const auto find = [&](const EnvUse& use) -> absl::StatusOr<EnvSource> {
    ASSIGN_OR_RETURN(const EnvRequest request, ReadEnvRequest(use.welcome.env, overrides));
    if (request.is_python()) return python.find(request, use);
    ASSIGN_OR_RETURN(const EnvironmentFactory factory, FindEnvironment(request));
    return NativeSource(factory);
  };
  if (mode == "--check") return CheckEnvironment(arguments, find);
  const Endpoint endpoint = {arguments[0], Security::Parse(arguments[1]),
                             std::chrono::duration<double>(std::stod(arguments[2]))};
  if (mode != "--evaluate") return RunActorLoop(endpoint, find, python.evaluate_apart, python.stop);
  const Evaluate request = {std::stoull(all[1]), static_cast<uint32_t>(std::stoul(all[2])),
                            std::stoull(all[3])};
  return RunEvaluation(
      endpoint, find, request, python.stop,
      all[4].empty() ? Scorer(ScorePolicy) : ScoreAgainst(all[4], overrides, python));
}

}  // namespace

int RunActorProgram(const std::vector<std::string>& arguments, const PythonHost& python) {
  absl::Status ended;
  const int status = RunProgram([&] { return ended = Run(arguments, python); });
  return absl::IsUnavailable(ended) ? kNoLearner : status;
}

}  // namespace rollpack
