#include "actors/loop/actor_loop.h"

#include <atomic>
#include <thread>
#include <utility>

#include "actors/evaluation/evaluation.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/policy_session.h"

namespace rollpack {
namespace {

// Runs one evaluation at a time, alongside the actor's main session.
class EvaluationThread {
 public:
  // A stop is requested on `ending` when an evaluation fails.
  explicit EvaluationThread(std::stop_source ending) : ending_(std::move(ending)) {}

  void Start(const Evaluator& evaluate, const Evaluate& request) {
    if (!End().ok()) return;
    thread_ = std::jthread([this, evaluate, request](const std::stop_token& stop) {
      failure_ = evaluate(request, stop);
      if (!failure_.ok()) ending_.request_stop();
    });
  }

  // Stops the running evaluation, if any. Returns the error of an evaluation that has failed.
  absl::Status End() {
    thread_ = {};
    return failure_;
  }

 private:
  std::stop_source ending_;
  absl::Status failure_;
  std::jthread thread_;
};

struct ActiveGroup {
  std::unique_ptr<EnvGroup> envs;
  uint64_t sequence = 0;
};

void Send(Client& client, uint32_t index, const ActiveGroup& group) {
  Act act = group.envs->act();
  act.group = index;
  act.sequence = group.sequence;
  client.Send(act);
}

// Ends only with an error, which is kCancelled when the run is over.
absl::Status RunSession(PolicySession& session, const EnvFinder& find,
                        const std::function<void(const Evaluate&)>& start_evaluation) {
  const Welcome& welcome = session.welcome;
  Environment::Random seeds(welcome.seed);
  ASSIGN_OR_RETURN(const EnvSource source,
                   find({EnvUse::Role::kTrain, welcome, GroupSizes(welcome.envs).front(),
                         Environment::Random(seeds)()}));
  RETURN_IF_ERROR(session.Declare(source.spec));
  Client& client = *session.client;
  std::vector<ActiveGroup> groups;
  for (const uint32_t size : session.group_sizes) {
    ASSIGN_OR_RETURN(groups.emplace_back().envs, source.make(size, seeds()));
    if (groups.back().envs->size() != size * source.spec.agents) {
      return Invalid(
          "the factory's vector environments do not add up to a group of ", size,
          "; give it a num_envs argument, or make actors.envs twice a multiple of their size");
    }
    Send(client, groups.size() - 1, groups.back());
  }
  while (true) {
    ASSIGN_OR_RETURN(const Message message, client.ReceiveAny());
    if (const auto* request = std::get_if<Evaluate>(&message)) {
      start_evaluation(*request);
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

absl::Status RunActorLoop(const Endpoint& endpoint, const EnvFinder& find,
                          const Evaluator& evaluate_apart, const std::stop_token& stop) {
  std::stop_source ending;
  const std::stop_callback on_stop(stop, [&] { ending.request_stop(); });
  std::atomic<bool> has_failed_here = false;
  const Evaluator evaluate_here = [&](const Evaluate& request, const std::stop_token& own_stop) {
    absl::Status status = RunEvaluation(endpoint, find, request, own_stop);
    if (!absl::IsInternal(status) || !evaluate_apart) return status;
    has_failed_here = true;  // The server will ask again.
    return absl::OkStatus();
  };
  EvaluationThread evaluations(ending);
  bool was_stopped = false;
  while (true) {
    absl::StatusOr<PolicySession> session =
        PolicySession::Open(endpoint, {.follows_redirects = true}, ending.get_token());
    if (was_stopped && absl::IsUnavailable(session.status())) return absl::OkStatus();
    const auto start_evaluation = [&](const Evaluate& request) {
      const bool is_apart =
          evaluate_apart && (request.apart || session->welcome.envs == 1 || has_failed_here);
      evaluations.Start(is_apart ? evaluate_apart : evaluate_here, request);
    };
    absl::Status ended =
        session.ok() ? RunSession(*session, find, start_evaluation) : session.status();
    if (session.ok()) was_stopped = false;
    was_stopped = was_stopped || absl::IsOutOfRange(ended);
    RETURN_IF_ERROR(About("in an evaluation", evaluations.End()));
    if (absl::IsCancelled(ended)) return absl::OkStatus();
    if (!absl::IsAborted(ended) && !absl::IsOutOfRange(ended)) return ended;
  }
}

}  // namespace rollpack
