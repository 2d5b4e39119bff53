#include "actors/evaluation.h"

#include <algorithm>
#include <utility>

#include "actors/exploitability.h"
#include "schema/checks.h"
#include "schema/episode_sums.h"
#include "schema/status.h"
#include "service/policy_session.h"

namespace rollpack {
namespace {

// Each environment plays a fixed share. Taking the first episodes to end would favour short ones.
// One whose episode is cut cannot be reset, and leaves the rest of its share unplayed.
absl::Status PlayShares(PolicySession& session, EnvGroup& envs, const Evaluate& request,
                        Report& report) {
  const int64_t episodes = request.episodes - std::ssize(report.returns);
  std::vector<int64_t> left(envs.size(), episodes / envs.size());
  std::fill_n(left.begin(), episodes % envs.size(), left.front() + 1);
  const auto note = [&](int64_t env, const Episode& episode) {
    if (left[env] == 0) return;
    --left[env];
    report.returns.push_back(episode.total_reward);
    report.lengths.push_back(episode.length);
  };
  EpisodeSums sums;
  for (uint64_t sequence = 0;; ++sequence) {
    Act act = envs.act();
    act.sequence = sequence;
    const absl::Status checked = CheckAct(act, session.spec, envs.size());
    if (!checked.ok()) return absl::InternalError(checked.message());
    sums.Follow(session.spec.observation, act, note);
    for (int64_t env = 0; request.max_steps > 0 && env < envs.size(); ++env) {
      if (left[env] == 0 || std::cmp_less(sums.unfinished(env).length, request.max_steps)) continue;
      note(env, sums.unfinished(env));
      left[env] = 0;
      ++report.cut;
    }
    if (std::ranges::count(left, 0) == envs.size()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Actions reply, session.Query(act.observations));
    RETURN_IF_ERROR(envs.Step(reply, session.spec));
  }
}

absl::StatusOr<Report> Play(PolicySession& session, const EnvSource& source,
                            const Evaluate& request) {
  Environment::Random seeds(session.welcome.seed);
  Report report;
  while (const int64_t left = request.episodes - std::ssize(report.returns)) {
    ASSIGN_OR_RETURN(const std::unique_ptr<EnvGroup> envs,
                     source.make(std::min<int64_t>(left, session.group_sizes.front()), seeds()));
    RETURN_IF_ERROR(PlayShares(session, *envs, request, report));
  }
  return report;
}

absl::StatusOr<Report> Solve(PolicySession& session, const Game& game) {
  ASSIGN_OR_RETURN(const GameTree tree, GameTree::Walk(game));
  const size_t most = session.welcome.envs * session.spec.observation.row_bytes();
  std::vector<float> policy;
  for (std::span<const uint8_t> rest = tree.observations(); !rest.empty();) {
    const std::span<const uint8_t> rows = rest.first(std::min(most, rest.size()));
    ASSIGN_OR_RETURN(const Actions reply, session.Query(rows));
    if (reply.action_probs.empty()) return absl::InternalError("the policy gave no probabilities");
    policy.insert(policy.end(), reply.action_probs.begin(), reply.action_probs.end());
    rest = rest.subspan(rows.size());
  }
  return Report{.exploitability = tree.Exploitability(policy)};
}

absl::Status EvaluateAndReport(const Endpoint& endpoint, const EnvFinder& find,
                               const Evaluate& request, std::stop_token stop) {
  ASSIGN_OR_RETURN(PolicySession session,
                   PolicySession::Open(endpoint, Hello{request.number}, std::move(stop)));
  ASSIGN_OR_RETURN(const EnvSource source, find(session.welcome));
  RETURN_IF_ERROR(session.Declare(source.spec));
  const std::unique_ptr<Environment> env = source.single ? source.single() : nullptr;
  const auto* const game = dynamic_cast<const Game*>(env.get());
  ASSIGN_OR_RETURN(const Report report,
                   game != nullptr ? Solve(session, *game) : Play(session, source, request));
  session.client->Send(report);
  return session.client->Receive<Goodbye>().status();
}

}  // namespace

absl::Status RunEvaluation(const Endpoint& endpoint, const EnvFinder& find, const Evaluate& request,
                           std::stop_token stop) {
  const absl::Status ended = EvaluateAndReport(endpoint, find, request, std::move(stop));
  // What becomes of the learner is for the actor's own session to find out.
  const bool is_over = absl::IsCancelled(ended) || absl::IsAborted(ended) ||
                       absl::IsOutOfRange(ended) || absl::IsUnavailable(ended);
  return is_over ? absl::OkStatus() : ended;
}

}  // namespace rollpack
