#include "actors/actor.h"

#include "actors/env_group.h"
#include "actors/registry.h"
#include "schema/checks.h"
#include "schema/status.h"
#include "service/client.h"

namespace rollpack {
namespace {

// Ends only with an error, which is kCancelled when the run is over.
absl::Status RunSession(const ActorOptions& options) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client,
                   Client::Connect(options.address, options.insecure, options.connect_timeout));
  client->Send(Hello{});
  ASSIGN_OR_RETURN(const Welcome welcome, client->Receive<Welcome>());
  ASSIGN_OR_RETURN(const EnvironmentFactory factory,
                   FindEnvironment(welcome.env, options.overrides));
  const EnvSpec spec = factory()->spec();
  client->Send(Declare{spec});
  ASSIGN_OR_RETURN(const Accept accept, client->Receive<Accept>());

  Environment::Random seeds(welcome.seed);
  std::vector<EnvGroup> groups;
  for (const uint32_t size : accept.group_sizes) {
    groups.emplace_back(groups.size(), size, factory, seeds());
    client->Send(groups.back().act());
  }
  while (true) {
    ASSIGN_OR_RETURN(const Actions reply, client->Receive<Actions>());
    if (reply.group >= groups.size() || reply.sequence != groups[reply.group].act().sequence) {
      return absl::InternalError("the learner answered a request that was not made");
    }
    EnvGroup& group = groups[reply.group];
    absl::Status stepped = CheckActions(reply, spec, group.size());
    if (stepped.ok()) stepped = group.Step(reply.actions);
    if (!stepped.ok()) return absl::InternalError(stepped.message());
    client->Send(group.act());
  }
}

}  // namespace

absl::Status RunActor(const ActorOptions& options) {
  RETURN_IF_ERROR(CheckOverrides(options.overrides));
  absl::Status ended;
  do {
    ended = RunSession(options);
  } while (absl::IsAborted(ended));
  return absl::IsCancelled(ended) ? absl::OkStatus() : ended;
}

}  // namespace rollpack
