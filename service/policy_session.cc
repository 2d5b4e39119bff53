#include "service/policy_session.h"

#include <utility>

#include "schema/checks.h"
#include "schema/status.h"

namespace rollpack {

absl::StatusOr<PolicySession> PolicySession::Open(const Endpoint& endpoint, const Hello& hello,
                                                  std::stop_token stop) {
  PolicySession session;
  ASSIGN_OR_RETURN(session.client, Client::Connect(endpoint, std::move(stop)));
  session.client->Send(hello);
  ASSIGN_OR_RETURN(session.welcome, session.client->Receive<Welcome>());
  return session;
}

absl::Status PolicySession::Declare(EnvSpec own) {
  RETURN_IF_ERROR(own.Check());
  spec = std::move(own);
  client->Send(rollpack::Declare{spec});
  ASSIGN_OR_RETURN(Accept accept, client->Receive<Accept>());
  group_sizes = std::move(accept.group_sizes);
  return absl::OkStatus();
}

absl::Status PolicySession::Check(const Actions& reply, int64_t rows) const {
  const absl::Status checked = CheckActions(reply, spec, rows);
  return checked.ok() ? checked : absl::InternalError(checked.message());
}

absl::StatusOr<Actions> PolicySession::Query(std::span<const uint8_t> observations) {
  client->Send(Act{.sequence = queries, .observations = observations, .query = true});
  ASSIGN_OR_RETURN(Actions reply, client->Receive<Actions>());
  if (!reply.query || reply.sequence != queries++) {
    return absl::InternalError("the server answered a request that was not made");
  }
  RETURN_IF_ERROR(Check(reply, std::ssize(observations) / spec.observation.row_bytes()));
  return reply;
}

}  // namespace rollpack
