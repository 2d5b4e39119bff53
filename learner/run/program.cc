#include "rollpack/learner/program.h"

#include <csignal>
#include <cstdio>

#include "rollpack/learner/run.h"
#include "rollpack/schema/codec.h"
#include "rollpack/schema/exit_status.h"
#include "rollpack/schema/files.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/process.h"

namespace rollpack {
namespace {

absl::Status Interruption() {
  if (received_signal == 0) return absl::OkStatus();
  if (received_signal == SIGUSR2) return absl::UnavailableError("the actors have failed");
  return absl::CancelledError("interrupted");
}

absl::StatusOr<EnvSpec> ReadSpec(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  Decoder decoder;
  ASSIGN_OR_RETURN(const Message message,
                   decoder.Decode({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}));
  return std::get<Declare>(message).spec;
}

absl::Status LearnerMain(const std::vector<std::string>& arguments, Backend& backend,
                         std::FILE* out, RankGroup& ranks) {
  const bool evaluates = arguments.size() >= 3 && arguments[0] == "--eval";
  if (!evaluates && arguments.size() != 5 && arguments.size() != 6)
    return Invalid("start this program with `rollpack train`");
  BecomeServerProcess();
  const auto print = [out](const std::string& line) {
    std::fprintf(out, "%s\n", line.c_str());
    std::fflush(out);
  };
  const auto print_address = [&](const std::string& address, const std::string& device) {
    print(address + "\n" + device);
  };
  const auto print_request = [&](const Evaluate& request) {
    print(absl::StrCat(request.number, " ", request.episodes, " ", request.max_steps));
  };
  if (evaluates) {
    ASSIGN_OR_RETURN(const std::string result,
                     EvaluateSaved({arguments[1],
                                    {arguments.begin() + 3, arguments.end()},
                                    arguments[2],
                                    Interruption,
                                    print_address,
                                    print_request},
                                   backend));
    print(result);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(arguments[0]));
  ASSIGN_OR_RETURN(Config config, ParseConfig(text, "the configuration"));
  std::optional<EnvSpec> env;
  if (arguments.size() == 6) {
    ASSIGN_OR_RETURN(env, ReadSpec(arguments[5]));
  }
  return RunLearner({.config = std::move(config),
                     .folder = arguments[1],
                     .resume = arguments[2] == "resume",
                     .address = arguments[3],
                     .security = Security::Parse(arguments[4]),
                     .interruption = Interruption,
                     .may_return = [] { return received_signal != SIGINT; },
                     .on_listening = print_address,
                     .notify = [&](const std::string& line) { print(Printable(line)); },
                     .env = std::move(env),
                     .ranks = ranks},
                    backend);
}

}  // namespace

int RunLearnerProgram(const std::vector<std::string>& arguments, Backend& backend, std::FILE* out,
                      RankGroup& ranks) {
  return RunProgram([&] { return LearnerMain(arguments, backend, out, ranks); });
}

}  // namespace rollpack
