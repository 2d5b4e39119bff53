// The loop that steps environments for a learner.
#ifndef ROLLPACK_ACTORS_ACTOR_H_
#define ROLLPACK_ACTORS_ACTOR_H_

#include <chrono>
#include <string>
#include <vector>

#include <absl/status/status.h>

namespace rollpack {

struct ActorOptions {
  std::string address;
  bool insecure = false;
  // "env.KEY=VALUE", applied to the [env] that the learner sends.
  std::vector<std::string> overrides = {};
  // How long to wait for a learner to appear.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(60);
};

// Returns OK when the learner ends the run. If the learner has forgotten this actor, it joins
// again with new environments. An evaluation that it is asked for runs on a second thread.
absl::Status RunActor(const ActorOptions& options);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ACTOR_H_
