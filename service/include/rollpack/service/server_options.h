// How a server is set up, and what it counts.
#ifndef ROLLPACK_SERVICE_SERVER_OPTIONS_H_
#define ROLLPACK_SERVICE_SERVER_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rollpack/env_spec.h"
#include "rollpack/schema/messages.h"
#include "rollpack/service/security.h"

namespace rollpack {

class Journal;

inline constexpr int64_t kMaxPeers = 4096;  // Applies separately to actors and to buffer clients.

inline constexpr int64_t kMaxSocketThreads = 64;

inline std::chrono::milliseconds Milliseconds(double seconds) {
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

struct ServerOptions {
  std::string address;
  Security security = {};
  // Whether the server answers actors from a policy, and whether it serves clients of the buffer.
  bool has_policy = true;
  bool shares_buffer = false;
  // The [env] table as TOML, which the server passes to the actors without reading it.
  std::string env = {};
  // The number of environments that each actor runs.
  int64_t envs = 1;
  uint64_t seed = 0;
  // The spec that actors must declare. If empty, the first actor's spec is adopted.
  std::optional<EnvSpec> spec = std::nullopt;
  // Whether the policy reads one array, so that actors must flatten a Dict.
  bool flat = false;
  // Whether the policy keeps a state for each stream, so that evaluations must say where their
  // episodes start.
  bool policy_has_memory = false;
  // If not 0, the server waits for this many actors, and then serves them in rounds. See
  // AllowRound.
  int64_t lockstep_actors = 0;
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(30);
  // Called on the socket thread with a line for each peer that joins, leaves or is refused.
  std::function<void(const std::string&)> log = [](const std::string& /*line*/) {};
  // Called on the socket thread when health() becomes an error.
  std::function<void()> on_failure = [] {};
  // If not null, clients get no answer until this has committed the changes before that answer. It
  // must outlive the server.
  Journal* journal = nullptr;
  // The first thread listens at `address`, and redirects actors to the others. Peers that are not
  // actors, and actors that know no redirects, stay with the first. Lockstep needs one thread.
  int64_t socket_threads = 1;
};

// Counts steps by what happened to them: received = stored + discarded + held. Queries do not count
// as steps.
struct ServerLedger {
  int64_t received = 0;
  int64_t stored = 0;
  std::map<std::string, int64_t> discarded;
  int64_t held = 0;  // Steps that wait for room in the buffer. 0 once the server has stopped.
};

struct ServerStats {
  ServerLedger ledger = {};
  int64_t actors = 0;
  int64_t clients = 0;
  int64_t refused_messages = 0;
  int64_t refused_keys = 0;
  int64_t unanswered = 0;              // Rows that flow control holds back from the policy.
  int64_t inference = 0;               // Rows that wait for the policy's thread.
  int64_t writes = 0;                  // Inserts and Updates that wait for the buffer.
  int64_t samples = 0;                 // Sample requests that wait for the buffer.
  double quick_inference_seconds = 0;  // The socket thread's CPU time in the policy's answers.
  double writing_seconds = 0;          // The time spent in applying clients' writes.
  double sampling_seconds = 0;         // The time spent in drawing clients' batches.
  std::vector<int64_t> actors_by_thread = {};
};

// How many actors a server has, by which actors are spread over several servers.
struct ActorLoad {
  int64_t actors = 0;    // Including those that have said Hello, and not yet declared their spec.
  int64_t arrivals = 0;  // Of all time.
};

// One of the servers of a run with several learners.
struct RankAddress {
  std::string address;
  ActorLoad load;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_OPTIONS_H_
