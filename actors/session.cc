#include "actors/session.h"

#include <utility>

#include "schema/checks.h"
#include "schema/status.h"

namespace rollpack {

absl::StatusOr<Session> Session::Open(const ActorOptions& options, const Hello& hello,
                                      std::stop_token stop) {
  Session session;
  ASSIGN_OR_RETURN(session.client, Client::Connect(options.address, options.insecure,
                                                   options.connect_timeout, std::move(stop)));
  session.client->Send(hello);
  ASSIGN_OR_RETURN(session.welcome, session.client->Receive<Welcome>());
  ASSIGN_OR_RETURN(session.factory, FindEnvironment(session.welcome.env, options.overrides));
  session.spec = session.factory()->spec();
  session.client->Send(Declare{session.spec});
  ASSIGN_OR_RETURN(Accept accept, session.client->Receive<Accept>());
  session.group_sizes = std::move(accept.group_sizes);
  return session;
}

absl::StatusOr<Actions> Session::Query(std::span<const uint8_t> observations) {
  client->Send(Act{.sequence = queries, .observations = observations, .query = true});
  ASSIGN_OR_RETURN(const Actions reply, client->Receive<Actions>());
  if (!reply.query || reply.sequence != queries++) {
    return absl::InternalError("the learner answered a request that was not made");
  }
  const absl::Status checked =
      CheckActions(reply, spec, std::ssize(observations) / spec.observation.row_bytes());
  if (!checked.ok()) return absl::InternalError(checked.message());
  return reply;
}

}  // namespace rollpack
