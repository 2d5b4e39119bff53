// The loop that steps environments for a learner.
#ifndef ROLLPACK_ACTORS_ACTOR_LOOP_H_
#define ROLLPACK_ACTORS_ACTOR_LOOP_H_

#include <functional>

#include <absl/status/statusor.h>

#include "actors/env_group.h"
#include "service/client.h"

namespace rollpack {

// Called for each session, from either of an actor's threads.
using EnvFinder = std::function<absl::StatusOr<EnvSource>(const Welcome&)>;

// As the public RunActor. An evaluation that it is asked for runs on a second thread.
absl::Status RunActorLoop(const Endpoint& endpoint, const EnvFinder& find);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ACTOR_LOOP_H_
