#include "actors/play/opponents.h"

#include <algorithm>
#include <array>
#include <iostream>
#include <memory>
#include <random>

#include <absl/strings/str_join.h>

#include "actors/envs/registry.h"
#include "actors/evaluation/match.h"
#include "actors/play/playable.h"
#include "actors/play/terminal.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Ends with kCancelled when the person leaves, as there is no score to report.
absl::Status PlayPerson(PolicySession& session, const EnvSource& source, const EnvRequest& env) {
  const std::unique_ptr<Environment> game = source.single ? source.single() : nullptr;
  if (dynamic_cast<const Playable*>(game.get()) == nullptr) {
    std::vector<std::string> names = EnvironmentNames();
    std::erase_if(names, [](const std::string& name) {
      return dynamic_cast<const Playable*>((*FindEnvironment({name, ""}))().get()) == nullptr;
    });
    return Invalid("this run's env.name is ", Quote(env.name), ", and a person can play only ",
                   absl::StrJoin(names, ", "));
  }
  RETURN_IF_ERROR(
      PlayInTerminal(*game, AskThrough(session), std::random_device()(), std::cin, std::cout));
  return absl::CancelledError("the person has left");
}

absl::StatusOr<Player> OtherRun(const std::string& address, const PolicySession& own,
                                const Evaluate& request, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(PolicySession opened,
                   PolicySession::Open({address}, Hello{request.number}, stop));
  ASSIGN_OR_RETURN(const EnvRequest theirs, ReadEnvRequest(opened.welcome.env, {}));
  ASSIGN_OR_RETURN(const EnvRequest ours, ReadEnvRequest(own.welcome.env, {}));
  if (theirs.name != ours.name)
    return Invalid("the other run plays ", Quote(theirs.name), ", and not ", Quote(ours.name));
  RETURN_IF_ERROR(opened.Declare(own.spec));
  const auto session = std::make_shared<PolicySession>(std::move(opened));
  return [session, play = PolicyPlayer(AskThrough(*session))](const Turns& turns) {
    return play(turns);
  };
}

absl::StatusOr<Player> MctsPlayer(const EnvRequest& env, uint64_t seed, const PythonHost& python) {
  ASSIGN_OR_RETURN(const PythonHost::ChooseMove choose, python.find_mcts(env, seed));
  return [choose](const Turns& turns) -> absl::StatusOr<std::vector<int64_t>> {
    std::vector<int64_t> actions;
    for (const std::span<const int64_t> moves : turns.moves) {
      ASSIGN_OR_RETURN(actions.emplace_back(), choose(moves));
    }
    return actions;
  };
}

absl::StatusOr<Player> NamedPlayer(const std::string& name, const EnvRequest& env,
                                   const EnvSpec& spec, uint64_t seed, const PythonHost& python) {
  if (name == "random") return RandomPlayer(spec, seed);
  if (name == "mcts") return MctsPlayer(env, seed, python);
  if (env.name != "holdem" && env.name != "leduc")
    return Invalid(name, " is a player of holdem and leduc, and not of ", Printable(env.name));
  constexpr std::array kPokerActions = {"fold", "call", "raise"};
  return FixedPokerPlayer(spec, std::ranges::find(kPokerActions, name) - kPokerActions.begin());
}

}  // namespace

Scorer ScoreAgainst(const std::string& opponent, const std::vector<std::string>& overrides,
                    const PythonHost& python) {
  return [=, &python](PolicySession& session, const EnvSource& source,
                      const Evaluate& request) -> absl::StatusOr<Report> {
    ASSIGN_OR_RETURN(const EnvRequest env, ReadEnvRequest(session.welcome.env, overrides));
    if (opponent == "person") return PlayPerson(session, source, env);
    const EnvSpec& spec = source.spec;
    if (!spec.observation.Find(fields::kPlayer) || spec.is_continuous() || spec.agents != 1)
      return Invalid("--against needs a turn-based game for two, which ", Printable(env.name),
                     " is not");
    const uint64_t seed = session.welcome.seed;
    const bool is_run = opponent.find("://") != std::string::npos;
    const absl::StatusOr<Player> other = is_run ? OtherRun(opponent, session, request, python.stop)
                                                : NamedPlayer(opponent, env, spec, ~seed, python);
    RETURN_IF_ERROR(About("--against", other.status()));
    ASSIGN_OR_RETURN(Report report, PlayMatch(source, PolicyPlayer(AskThrough(session)), *other,
                                              {request.episodes, seed, session.group_sizes.front(),
                                               request.max_steps}));
    report.opponent = is_run ? "run" : opponent;
    report.in_big_blinds = env.name == "holdem";
    return report;
  };
}

}  // namespace rollpack
