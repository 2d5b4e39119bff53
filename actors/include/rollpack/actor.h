// Runs copies of your own environment for a learner.
#ifndef ROLLPACK_ACTOR_H_
#define ROLLPACK_ACTOR_H_

#include <chrono>
#include <filesystem>
#include <string>

#include <absl/status/status.h>

#include "rollpack/environment.h"

namespace rollpack {

struct ActorOptions {
  std::string address;              // ipc://PATH or tcp://HOST:PORT
  std::filesystem::path keys = {};  // A folder from `rollpack keygen`.
  bool insecure = false;            // Allows an address beyond loopback without keys.
  // How long to wait for a learner to appear, or to come back.
  std::chrono::duration<double> wait = std::chrono::seconds(60);
};

// Returns OK when the learner ends the run, or when the learner was stopped cleanly and does not
// come back. Whenever the session is lost, the actor reconnects with new environments. `factory` is
// also called from a second thread, for the environments of an evaluation.
absl::Status RunActor(const ActorOptions& options, const EnvironmentFactory& factory);

// The main function of an actor program, whose arguments are --connect ADDRESS [--keys DIR |
// --insecure] [--wait SECONDS]. Prints any error, and returns the exit status.
int ActorMain(int argc, char** argv, const EnvironmentFactory& factory);

}  // namespace rollpack

#endif  // ROLLPACK_ACTOR_H_
