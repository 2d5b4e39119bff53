// The program behind `rollpack actor`, which checks the arguments that users type.
#ifndef ROLLPACK_ACTORS_PROGRAM_H_
#define ROLLPACK_ACTORS_PROGRAM_H_

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/actors/env_group.h"

namespace rollpack {

// The exit status of an actor whose learner never appeared or has failed. Restarting such an actor
// would not help.
inline constexpr int kNoLearner = 3;

// What the process offers for environments that are written in Python.
struct PythonHost {
  // Takes a game's actions so far, and returns the next.
  using ChooseMove = std::function<absl::StatusOr<int64_t>(std::span<const int64_t>)>;

  std::function<absl::StatusOr<EnvSource>(const EnvRequest&, const EnvUse&)> find;
  // Makes OpenSpiel's Monte Carlo tree search for a game, as an opponent.
  std::function<absl::StatusOr<ChooseMove>(const EnvRequest&, uint64_t seed)> find_mcts;
  // Runs an evaluation in another process, until it ends or a stop is requested. May be null.
  std::function<absl::Status(const Evaluate&, const std::stop_token&)> evaluate_apart = nullptr;
  // Ends the program as if the run were over.
  std::stop_token stop = {};
};

// `arguments` is one of:
//   ADDRESS SECURITY WAIT_SECONDS [env.KEY=VALUE ...]
//   --evaluate NUMBER EPISODES MAX_STEPS OPPONENT ADDRESS SECURITY WAIT_SECONDS [env.KEY=VALUE ...]
//   --check ENV_FILE SPEC_FILE TIMEOUT_SECONDS [env.KEY=VALUE ...]
// The second runs one evaluation, and makes no other environment. OPPONENT is empty, or as
// in actors/play/opponents.h. The third makes one environment
// from the [env] table in ENV_FILE, and writes its Declare message to SPEC_FILE. Prints any error,
// and returns the exit status.
int RunActorProgram(const std::vector<std::string>& arguments, const PythonHost& python);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_PROGRAM_H_
