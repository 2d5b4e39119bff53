#include "actors/evaluation/evaluation.h"

#include <algorithm>
#include <utility>

#include "actors/evaluation/exploitability.h"
#include "actors/evaluation/own_score.h"
#include "rollpack/schema/checks.h"
#include "rollpack/schema/episode_sums.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/policy_session.h"

namespace rollpack {
namespace {

// Each environment plays a fixed number of episodes, because taking the first episodes to finish
// would favour short episodes. An environment whose episode is cut off at `max_steps` cannot be
// reset, so it leaves its remaining episodes for the caller to play with a new group.
absl::Status PlayEpisodes(PolicySession& session, EnvGroup& envs, const Evaluate& request,
                          Report& report, InfoMeans& info) {
  const int64_t count = envs.size() / session.spec.agents;
  const int64_t episodes = request.episodes - std::ssize(report.returns);
  std::vector<int64_t> left(count, episodes / count);
  std::fill_n(left.begin(), episodes % count, left.front() + 1);
  const auto record_episode = [&](int64_t env, const Episode& episode) {
    if (left[env] == 0) return;
    --left[env];
    report.returns.push_back(episode.total_reward);
    report.lengths.push_back(episode.length);
    info.Add(episode.info);
  };
  EpisodeSums sums;
  std::vector<uint8_t> first(envs.size());
  for (uint64_t sequence = 0;; ++sequence) {
    Act act = envs.act();
    act.sequence = sequence;
    const absl::Status checked = CheckAct(act, session.spec, envs.size());
    if (!checked.ok()) return absl::InternalError(checked.message());
    sums.Follow(session.spec, act, record_episode);
    for (int64_t env = 0; request.max_steps > 0 && env < count; ++env) {
      if (left[env] == 0 || std::cmp_less(sums.unfinished(env).length, request.max_steps)) continue;
      record_episode(env, sums.unfinished(env));
      left[env] = 0;
      ++report.cut;
    }
    if (std::ranges::count(left, 0) == count) return absl::OkStatus();
    for (int64_t row = 0; row < envs.size(); ++row)
      first[row] = sequence == 0 || act.Ended(row) || act.IsIdle(row) ? 1 : 0;
    ASSIGN_OR_RETURN(const Actions reply, session.Query(act.observations, first, act.waiting));
    RETURN_IF_ERROR(envs.Step(reply, session.spec));
  }
}

absl::StatusOr<Report> MeasureReturns(PolicySession& session, const EnvSource& source,
                                      const Evaluate& request) {
  Environment::Random seeds(session.welcome.seed);
  Report report;
  InfoMeans info;
  while (const int64_t left = request.episodes - std::ssize(report.returns)) {
    ASSIGN_OR_RETURN(const std::unique_ptr<EnvGroup> envs,
                     source.make(std::min<int64_t>(left, session.group_sizes.front()), seeds()));
    RETURN_IF_ERROR(PlayEpisodes(session, *envs, request, report, info));
  }
  report.info = info.means();
  return report;
}

absl::StatusOr<Report> MeasureExploitability(const AskPolicy& ask, const Game& game) {
  ASSIGN_OR_RETURN(const GameTree tree, GameTree::Walk(game));
  ASSIGN_OR_RETURN(const PolicyAnswers answers, ask(tree.observations()));
  return Report{.exploitability = tree.Exploitability(answers.action_probs)};
}

absl::Status EvaluateAndReport(const Endpoint& endpoint, const EnvFinder& find,
                               const Evaluate& request, const std::stop_token& stop,
                               const Scorer& score) {
  ASSIGN_OR_RETURN(PolicySession session,
                   PolicySession::Open(endpoint, Hello{request.number}, stop));
  const Welcome& welcome = session.welcome;
  ASSIGN_OR_RETURN(const EnvSource source,
                   find({EnvUse::Role::kEval, welcome,
                         std::min(request.episodes, GroupSizes(welcome.envs).front()),
                         Environment::Random(welcome.seed)()}));
  RETURN_IF_ERROR(session.Declare(source.spec));
  ASSIGN_OR_RETURN(const Report report, score(session, source, request));
  session.client->Send(report);
  return session.client->Receive<Goodbye>().status();
}

}  // namespace

absl::StatusOr<Report> ScorePolicy(PolicySession& session, const EnvSource& source,
                                   const Evaluate& request) {
  const std::unique_ptr<Environment> env = source.single ? source.single() : nullptr;
  if (const auto* game = dynamic_cast<const Game*>(env.get()))
    return MeasureExploitability(AskThrough(session), *game);
  if (const auto* own = dynamic_cast<const OwnScore*>(env.get()))
    return own->Score(AskThrough(session), request.episodes, session.welcome.seed);
  return MeasureReturns(session, source, request);
}

absl::Status RunEvaluation(const Endpoint& endpoint, const EnvFinder& find, const Evaluate& request,
                           const std::stop_token& stop, const Scorer& score) {
  const absl::Status ended = EvaluateAndReport(endpoint, find, request, stop, score);
  // These errors mean that the evaluation was stopped or the learner is gone. The actor's main
  // session detects and handles the loss of the learner.
  const bool is_over = absl::IsCancelled(ended) || absl::IsAborted(ended) ||
                       absl::IsOutOfRange(ended) || absl::IsUnavailable(ended);
  return is_over ? absl::OkStatus() : ended;
}

}  // namespace rollpack
