// The program behind `rollpack train`, `learner` and `eval`, which check what users type.
//   rollpack-learner CONFIG_TOML FOLDER fresh|resume ADDRESS secure|insecure
//   rollpack-learner --eval POLICY ADDRESS [KEY=VALUE ...]
// Prints the bound address and the device, a line each, once actors may connect; --eval then prints
// its result as JSON.
// SIGHUP, SIGINT, SIGTERM and SIGUSR1 stop the run cleanly. SIGUSR2 says that its actors failed.

#include <atomic>
#include <csignal>
#include <cstdio>

#include "learner/evaluate_saved.h"
#include "learner/run.h"
#include "schema/exit_status.h"

namespace rollpack {
namespace {

std::atomic<int> received_signal = 0;

absl::Status Interruption() {
  if (received_signal == 0) return absl::OkStatus();
  if (received_signal == SIGUSR2) return absl::UnavailableError("every actor has failed");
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
  for (const int stop : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) {
    std::signal(stop, [](int number) {
      if (received_signal == 0) received_signal = number;
    });
  }
  std::signal(SIGPIPE, SIG_IGN);  // The launcher may be gone, and the checkpoint still matters.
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
                     .insecure = arguments[4] == "insecure",
                     .interruption = Interruption,
                     .on_listening = Greet});
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Learn); }
