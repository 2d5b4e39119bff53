// The loop that steps environments for a learner.
#ifndef ROLLPACK_ACTORS_LOOP_ACTOR_LOOP_H_
#define ROLLPACK_ACTORS_LOOP_ACTOR_LOOP_H_

#include <functional>
#include <stop_token>

#include <absl/status/statusor.h>

#include "rollpack/actors/env_group.h"
#include "rollpack/service/client.h"

namespace rollpack {

// Finds the environment for a session. Called once for each session, from the actor's main thread
// or its evaluation thread.
using EnvFinder = std::function<absl::StatusOr<EnvSource>(const EnvUse&)>;
// Runs an evaluation, until it ends or a stop is requested.
using Evaluator = std::function<absl::Status(const Evaluate&, const std::stop_token&)>;

// Behaves as RunActor in rollpack/actor.h. Evaluations that the learner requests run on a second
// thread. But an environment may need a process, or its main thread, to itself. So an actor that
// has one environment, or whose evaluation has failed, uses `evaluate_apart` if that is given.
// `stop` ends the loop as if the run were over.
absl::Status RunActorLoop(const Endpoint& endpoint, const EnvFinder& find,
                          const Evaluator& evaluate_apart = nullptr,
                          const std::stop_token& stop = {});

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_LOOP_ACTOR_LOOP_H_
