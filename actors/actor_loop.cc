#include "actors/actor_loop.h"

#include <thread>

#include "actors/evaluation.h"
#include "schema/status.h"
#include "service/policy_session.h"

namespace rollpack {
namespace {

// Runs one evaluation at a time, beside the session that was asked for it.
class Evaluations {
 public:
  Evaluations(const Endpoint& endpoint, const EnvFinder& find) : endpoint_(endpoint), find_(find) {}

  // Requested when one has failed.
  std::stop_token failed() const { return failed_.get_token(); }

  void Start(const Evaluate& request) {
    if (!End().ok()) return;
    thread_ = std::jthread([this, request](const std::stop_token& stop) {
      failure_ = RunEvaluation(endpoint_, find_, request, stop);
      if (!failure_.ok()) failed_.request_stop();
    });
  }

  // Stops the one under way. Returns the error of any that failed.
  absl::Status End() {
    thread_ = {};
    return failure_;
  }

 private:
  const Endpoint& endpoint_;
  const EnvFinder& find_;
  std::stop_source failed_;
  absl::Status failure_;
  std::jthread thread_;
};

struct Playing {
  std::unique_ptr<EnvGroup> envs;
  uint64_t sequence = 0;
};

void Send(Client& client, uint32_t index, const Playing& group) {
  Act act = group.envs->act();
  act.group = index;
  act.sequence = group.sequence;
  client.Send(act);
}

// Ends only with an error, which is kCancelled when the run is over.
absl::Status Play(PolicySession& session, const EnvFinder& find, Evaluations& evaluations) {
  ASSIGN_OR_RETURN(const EnvSource source, find(session.welcome));
  RETURN_IF_ERROR(session.Declare(source.spec));
  Client& client = *session.client;
  Environment::Random seeds(session.welcome.seed);
  std::vector<Playing> groups;
  for (const uint32_t size : session.group_sizes) {
    ASSIGN_OR_RETURN(groups.emplace_back().envs, source.make(size, seeds()));
    if (groups.back().envs->size() != size) {
      return Invalid(
          "the factory's vector environments do not add up to a group of ", size,
          "; give it a num_envs argument, or make actors.envs twice a multiple of their size");
    }
    Send(client, groups.size() - 1, groups.back());
  }
  while (true) {
    ASSIGN_OR_RETURN(const Message message, client.ReceiveAny());
    if (const auto* request = std::get_if<Evaluate>(&message)) {
      evaluations.Start(*request);
      continue;
    }
    const auto* const reply = std::get_if<Actions>(&message);
    if (reply == nullptr || reply->query || reply->group >= groups.size() ||
        reply->sequence != groups[reply->group].sequence++) {
      return absl::InternalError("the server answered a request that was not made");
    }
    EnvGroup& envs = *groups[reply->group].envs;
    RETURN_IF_ERROR(session.Check(*reply, envs.size()));
    RETURN_IF_ERROR(envs.Step(*reply, session.spec));
    Send(client, reply->group, groups[reply->group]);
  }
}

}  // namespace

absl::Status RunActorLoop(const Endpoint& endpoint, const EnvFinder& find) {
  Evaluations evaluations(endpoint, find);
  bool was_stopped = false;
  while (true) {
    absl::StatusOr<PolicySession> session =
        PolicySession::Open(endpoint, Hello{}, evaluations.failed());
    if (was_stopped && absl::IsUnavailable(session.status())) return absl::OkStatus();
    absl::Status ended = session.ok() ? Play(*session, find, evaluations) : session.status();
    if (session.ok()) was_stopped = false;
    was_stopped = was_stopped || absl::IsOutOfRange(ended);
    RETURN_IF_ERROR(About("in an evaluation", evaluations.End()));
    if (absl::IsCancelled(ended)) return absl::OkStatus();
    if (!absl::IsAborted(ended) && !absl::IsOutOfRange(ended)) return ended;
  }
}

}  // namespace rollpack
