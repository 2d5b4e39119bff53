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
#include "service/security.h"

namespace rollpack {

// While the policy answers one group, the actor steps the other.
inline constexpr int64_t kGroupsPerActor = 2;
inline constexpr int64_t kMaxPeers = 4096;  // Actors, and as many clients of the buffer.

inline std::chrono::milliseconds Milliseconds(double seconds) {
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

struct ServerOptions {
  std::string address;
  Security security = {};
  // Whom it serves: actors, by a policy, and clients of the buffer.
  bool has_policy = true;
  bool shares_buffer = false;
  // Passed to the actors unread.
  std::string env = {};
  // For each actor.
  int64_t envs = 1;
  uint64_t seed = 0;
  // What actors must declare. If empty, the first one decides.
  std::optional<EnvSpec> spec = std::nullopt;
  // Whether the policy reads one array, so that actors must flatten a Dict.
  bool flat = false;
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(30);
  // Told of peers that come, go or are refused. Called from the socket's thread.
  std::function<void(const std::string&)> log = [](const std::string& /*line*/) {};
  // Called from that thread too, once health() is not OK.
  std::function<void()> on_failure = [] {};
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
  int64_t clients = 0;
  int64_t refused_messages = 0;
  int64_t refused_keys = 0;
  int64_t unanswered = 0;  // Rows that flow control holds back from the policy.
  int64_t inference = 0;   // Rows that wait for the policy's thread.
  int64_t writes = 0;      // Inserts and Updates that wait for the buffer.
  int64_t samples = 0;     // Samples likewise.
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_OPTIONS_H_
