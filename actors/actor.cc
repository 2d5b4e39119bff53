#include "actors/actor.h"

#include <thread>

#include "actors/env_group.h"
#include "actors/evaluation.h"
#include "actors/session.h"
#include "schema/checks.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// Runs one evaluation at a time, beside the session that was asked for it.
class Evaluations {
 public:
  explicit Evaluations(const ActorOptions& options) : options_(options) {}

  // Requested when one has failed.
  std::stop_token failed() const { return failed_.get_token(); }

  void Start(const Evaluate& request) {
    if (!End().ok()) return;
    thread_ = std::jthread([this, request](const std::stop_token& stop) {
      failure_ = RunEvaluation(options_, request, stop);
      if (!failure_.ok()) failed_.request_stop();
    });
  }

  // Stops the one under way. Returns the error of any that failed.
  absl::Status End() {
    thread_ = {};
    return failure_;
  }

 private:
  const ActorOptions& options_;
  std::stop_source failed_;
  absl::Status failure_;
  std::jthread thread_;
};

// Ends only with an error, which is kCancelled when the run is over.
absl::Status RunSession(const ActorOptions& options, Evaluations& evaluations) {
  ASSIGN_OR_RETURN(const Session session, Session::Open(options, Hello{}, evaluations.failed()));
  Client& client = *session.client;
  Environment::Random seeds(session.welcome.seed);
  std::vector<EnvGroup> groups;
  for (const uint32_t size : session.group_sizes) {
    groups.emplace_back(groups.size(), size, session.factory, seeds());
    client.Send(groups.back().act());
  }
  while (true) {
    ASSIGN_OR_RETURN(const Message message, client.ReceiveAny());
    if (const auto* request = std::get_if<Evaluate>(&message)) {
      evaluations.Start(*request);
      continue;
    }
    const auto* const reply = std::get_if<Actions>(&message);
    if (reply == nullptr || reply->query || reply->group >= groups.size() ||
        reply->sequence != groups[reply->group].act().sequence) {
      return absl::InternalError("the learner answered a request that was not made");
    }
    EnvGroup& group = groups[reply->group];
    absl::Status stepped = CheckActions(*reply, session.spec, group.size());
    if (stepped.ok()) stepped = group.Step(*reply);
    if (!stepped.ok()) return absl::InternalError(stepped.message());
    client.Send(group.act());
  }
}

}  // namespace

absl::Status RunActor(const ActorOptions& options) {
  RETURN_IF_ERROR(CheckOverrides(options.overrides));
  Evaluations evaluations(options);
  absl::Status ended;
  do {
    ended = RunSession(options, evaluations);
  } while (absl::IsAborted(ended));
  return absl::IsCancelled(ended) ? About("in an evaluation", evaluations.End()) : ended;
}

}  // namespace rollpack
