// A learner from start to end: set-up, training, evaluation and the summary.
#ifndef ROLLPACK_LEARNER_RUN_H_
#define ROLLPACK_LEARNER_RUN_H_

#include <filesystem>
#include <functional>
#include <string>

#include <absl/status/status.h>

#include "learner/config.h"
#include "service/security.h"

namespace rollpack {

struct RunOptions {
  Config config;
  std::filesystem::path folder;
  bool resume = false;
  std::string address;
  Security security;
  // Asked often. OK goes on, kCancelled stops the run cleanly, and any other error fails it.
  std::function<absl::Status()> interruption;
  // Asked after a clean stop: whether actors should wait for the run to be resumed.
  std::function<bool()> may_return;
  // Called once actors may connect.
  std::function<void(const std::string& address, const std::string& device)> on_listening;
};

// Writes nothing until the device, the folder, the checkpoint and the address have been accepted.
// After that it leaves a summary, or, if a new run turns out not to fit in memory, nothing.
// Returns OK if the run finished or stopped cleanly.
absl::Status RunLearner(const RunOptions& options);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_H_
