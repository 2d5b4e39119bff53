// The program behind `rollpack train`, `learner` and `eval`, which check what users type.
//   rollpack-learner CONFIG_TOML FOLDER fresh|resume ADDRESS SECURITY
//   rollpack-learner --eval POLICY ADDRESS [KEY=VALUE ...]
// Prints the bound address and the device, a line each, once actors may connect; --eval then prints
// its result as JSON.
// SIGHUP, SIGINT, SIGTERM and SIGUSR1 stop the run cleanly. After any but SIGINT the actors wait
// for it to be resumed. SIGUSR2 says that its actors failed.

#include <csignal>
#include <cstdio>

#include "learner/evaluate_saved.h"
#include "learner/run.h"
#include "schema/exit_status.h"
#include "service/process.h"

namespace rollpack {
namespace {

absl::Status Interruption() {
  if (received_signal == 0) return absl::OkStatus();
  if (received_signal == SIGUSR2) return absl::UnavailableError("the actors have failed");
  return absl::CancelledError("interrupted");
}

void Greet(const std::string& address, const std::string& device) {
  std::printf("%s\n%s\n", address.c_str(), device.c_str());
  std::fflush(stdout);
}

absl::Status Learn(const std::vector<std::string>& arguments) {
  const bool evaluates = arguments.size() >= 3 && arguments[0] == "--eval";
  if (!evaluates && arguments.size() != 5)
    return Invalid("start this program with `rollpack train`");
  BecomeServerProcess();
  if (evaluates) {
    ASSIGN_OR_RETURN(const Evaluation result,
                     EvaluateSaved({arguments[1],
                                    {arguments.begin() + 3, arguments.end()},
                                    arguments[2],
                                    Interruption,
                                    Greet}));
    std::puts(FormatEvaluation(result).c_str());
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(Config config, ParseConfig(arguments[0], "the configuration"));
  return RunLearner({.config = std::move(config),
                     .folder = arguments[1],
                     .resume = arguments[2] == "resume",
                     .address = arguments[3],
                     .security = Security::Parse(arguments[4]),
                     .interruption = Interruption,
                     .may_return = [] { return received_signal != SIGINT; },
                     .on_listening = Greet});
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Learn); }
