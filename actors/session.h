// An actor's session, from its handshake on.
#ifndef ROLLPACK_ACTORS_SESSION_H_
#define ROLLPACK_ACTORS_SESSION_H_

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include <absl/status/statusor.h>

#include "actors/actor.h"
#include "actors/registry.h"
#include "service/client.h"

namespace rollpack {

// Serves one thread. Its errors are those of Client::Receive.
struct Session {
  static absl::StatusOr<Session> Open(const ActorOptions& options, const Hello& hello,
                                      std::stop_token stop);

  // Asks the policy about packed observations: from one row to `welcome.envs`. Needs a session with
  // no other Act in flight. The views are valid until the next call.
  absl::StatusOr<Actions> Query(std::span<const uint8_t> observations);

  std::unique_ptr<Client> client;
  Welcome welcome;
  EnvironmentFactory factory;
  EnvSpec spec;
  std::vector<uint32_t> group_sizes;
  uint64_t queries = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_SESSION_H_
