// How a server is set up, and what it counts.
#ifndef ROLLPACK_SERVICE_SERVER_OPTIONS_H_
#define ROLLPACK_SERVICE_SERVER_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "rollpack/env_spec.h"

namespace rollpack {

// While the policy answers one group, the actor steps the other.
inline constexpr int64_t kGroupsPerActor = 2;
inline constexpr int64_t kMaxPeers = 4096;

struct ServerOptions {
  std::string address;
  bool insecure = false;
  // Passed to the actors unread.
  std::string env = {};
  // For each actor.
  int64_t envs = 1;
  uint64_t seed = 0;
  // What actors must declare. If empty, the first one decides.
  std::optional<EnvSpec> spec = std::nullopt;
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(30);
  // Told of peers that come, go or are refused. Called from the socket's thread.
  std::function<void(const std::string&)> log = [](const std::string& /*line*/) {};
};

// Steps, by what became of them. Queries are no steps.
// received = stored + discarded + held.
struct ServerLedger {
  int64_t received = 0;
  int64_t stored = 0;
  std::map<std::string, int64_t> discarded;
  int64_t held = 0;  // Waiting for room in the buffer. None once the server has stopped.
};

struct ServerStats {
  ServerLedger ledger;
  int64_t actors = 0;
  int64_t refused_messages = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_OPTIONS_H_
