#include "rollpack/service/policy_session.h"

#include <algorithm>
#include <utility>

#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"
#include "service/transport/address.h"

namespace rollpack {

absl::StatusOr<PolicySession> PolicySession::Open(const Endpoint& endpoint, const Hello& hello,
                                                  const std::stop_token& stop) {
  constexpr int kMaxRedirects = 2;  // To a rank, and then to one of its socket threads.
  Endpoint next = endpoint;
  Hello next_hello = hello;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    PolicySession session;
    ASSIGN_OR_RETURN(session.client, Client::Connect(next, stop));
    session.client->Send(next_hello);
    absl::StatusOr<Welcome> welcome = session.client->Receive<Welcome>();
    if (redirects > 0 && absl::IsUnavailable(welcome.status()))
      return About("it was redirected by " + Quote(endpoint.address), welcome.status());
    ASSIGN_OR_RETURN(session.welcome, std::move(welcome));
    if (session.welcome.redirect.empty()) return session;
    next.address = AsSeenFrom(next.address, session.welcome.redirect);
    next.is_temporary = true;
    next.wait = std::min<Client::Duration>(endpoint.wait,
                                           std::chrono::milliseconds(session.welcome.timeout_ms));
    next_hello.ticket = session.welcome.ticket;
  }
  return absl::InternalError("the servers keep redirecting this peer");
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

absl::StatusOr<Actions> PolicySession::Query(std::span<const uint8_t> observations,
                                             std::span<const uint8_t> first,
                                             std::span<const uint8_t> waiting) {
  client->Send(Act{.sequence = queries,
                   .observations = observations,
                   .query = true,
                   .waiting = waiting,
                   .first = first});
  ASSIGN_OR_RETURN(Actions reply, client->Receive<Actions>());
  if (!reply.query || reply.sequence != queries++) {
    return absl::InternalError("the server answered a request that was not made");
  }
  RETURN_IF_ERROR(Check(reply, std::ssize(observations) / spec.observation.row_bytes()));
  return reply;
}

}  // namespace rollpack
