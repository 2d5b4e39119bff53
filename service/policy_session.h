// The session of a peer that a policy answers, from its handshake on.
#ifndef ROLLPACK_SERVICE_POLICY_SESSION_H_
#define ROLLPACK_SERVICE_POLICY_SESSION_H_

#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include <absl/status/statusor.h>

#include "service/client.h"

namespace rollpack {

// Serves one thread. Its errors are those of Client::Receive.
struct PolicySession {
  // Says Hello, and waits for the Welcome.
  static absl::StatusOr<PolicySession> Open(const Endpoint& endpoint, const Hello& hello,
                                            std::stop_token stop = {});
  // Comes next.
  absl::Status Declare(EnvSpec own);

  // Asks the policy about packed observations: from one row to `welcome.envs`. Needs a session with
  // no other Act in flight. The views are valid until the next call.
  absl::StatusOr<Actions> Query(std::span<const uint8_t> observations);
  // Whether a reply is fit to be used for so many rows.
  absl::Status Check(const Actions& reply, int64_t rows) const;

  std::unique_ptr<Client> client;
  Welcome welcome;
  EnvSpec spec;
  std::vector<uint32_t> group_sizes;
  uint64_t queries = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_POLICY_SESSION_H_
