// A peer's session with a server's policy: the handshake, and then queries.
#ifndef ROLLPACK_SERVICE_POLICY_SESSION_H_
#define ROLLPACK_SERVICE_POLICY_SESSION_H_

#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/service/client.h"

namespace rollpack {

// Use from one thread. The errors are those of Client::Receive.
struct PolicySession {
  // Sends Hello, and waits for the server's Welcome.
  static absl::StatusOr<PolicySession> Open(const Endpoint& endpoint, const Hello& hello,
                                            const std::stop_token& stop = {});
  // Call after Open. Sends the environment's spec, and waits for the server to accept it.
  absl::Status Declare(EnvSpec own);

  // Gets the policy's output for the packed observations of 1 to `welcome.envs` environments. No
  // other Act may be in flight in this session. The spans in the result are valid until the next
  // call. `first` and `waiting` are as in an Act.
  absl::StatusOr<Actions> Query(std::span<const uint8_t> observations,
                                std::span<const uint8_t> first = {},
                                std::span<const uint8_t> waiting = {});
  // Fails unless `reply` holds valid actions for `rows` rows.
  absl::Status Check(const Actions& reply, int64_t rows) const;

  std::unique_ptr<Client> client;
  Welcome welcome;
  EnvSpec spec;
  std::vector<uint32_t> group_sizes;
  uint64_t queries = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_POLICY_SESSION_H_
