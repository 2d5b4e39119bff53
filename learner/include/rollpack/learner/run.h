// A learner from start to end: set-up, training, evaluation and the summary.
#ifndef ROLLPACK_LEARNER_RUN_H_
#define ROLLPACK_LEARNER_RUN_H_

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/learner/backend.h"
#include "rollpack/learner/config.h"
#include "rollpack/learner/rank_group.h"
#include "rollpack/schema/messages.h"
#include "rollpack/service/security.h"

namespace rollpack {

struct RunOptions {
  Config config;
  std::filesystem::path folder;
  bool resume = false;
  std::string address;
  Security security;
  // Polled often. OK continues the run, kCancelled stops it cleanly, and any other error fails it.
  std::function<absl::Status()> interruption;
  // Called after a clean stop. Returns whether actors should wait for the run to be resumed.
  std::function<bool()> may_return;
  // Called once actors may connect.
  std::function<void(const std::string& address, const std::string& device)> on_listening;
  // Called after that, with each line that the user should read. The log has those lines too.
  std::function<void(const std::string& line)> notify = [](const std::string& /*line*/) {};
  // The spec that the actors will declare, if the caller knows it. A resumed run whose environment
  // has changed is then refused before it writes anything.
  std::optional<EnvSpec> env = std::nullopt;
  // With several ranks, `folder` and `address` are those of rank 0 on every rank.
  RankGroup& ranks = RankGroup::Alone();
};

// Writes nothing until the device, the folder, the checkpoint and the address have been accepted.
// From then on the run always leaves a summary, except that a new run that does not fit in memory
// removes its files. Returns OK if the run finished or stopped cleanly. Sets no signal handler and
// prints nothing, so any program may call this function, on any thread.
absl::Status RunLearner(const RunOptions& options, Backend& backend);

struct EvaluateOptions {
  std::filesystem::path policy;        // A policy file or a checkpoint.
  std::vector<std::string> overrides;  // KEY=VALUE overrides of the saved configuration.
  std::string address;
  // As in RunOptions.
  std::function<absl::Status()> interruption;
  std::function<void(const std::string& address, const std::string& device)> on_listening;
  // Called after that. An actor that joins is sent the request, or a process may take it up itself.
  std::function<void(const Evaluate& request)> on_request = [](const Evaluate& /*request*/) {};
};

// Serves a saved policy to one actor's evaluation, and returns the result as JSON. The network is
// built from the layers in the file, as rollpack.load_policy builds it. Writes nothing, so the
// policy's run may still be training.
absl::StatusOr<std::string> EvaluateSaved(const EvaluateOptions& options, Backend& backend);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_H_
