#include "actors/evaluation.h"

#include <algorithm>
#include <utility>

#include "actors/action_reader.h"
#include "actors/exploitability.h"
#include "actors/session.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// Every episode that starts is played to its end. The first ones to end would favour short ones.
absl::StatusOr<Report> Play(Session& session, int64_t episodes) {
  struct Table {
    std::unique_ptr<Environment> env;
    double total_reward = 0;
    int64_t length = 0;
  };
  Environment::Random random(session.welcome.seed);
  std::vector<Table> tables(std::min<int64_t>(episodes, session.welcome.envs));
  for (Table& table : tables) (table.env = session.factory())->Reset(random);
  int64_t unstarted = episodes - std::ssize(tables);

  const Spec& spec = session.spec.observation;
  const std::optional<size_t> player = spec.Find(fields::kPlayer);
  ActionReader actions(session.spec);
  std::vector<uint8_t> rows;
  Report report;
  while (!tables.empty()) {
    rows.resize(tables.size() * spec.row_bytes());
    const auto row = [&](size_t i) {
      return std::span(rows).subspan(i * spec.row_bytes(), spec.row_bytes());
    };
    for (size_t i = 0; i < tables.size(); ++i) tables[i].env->Observe(row(i));
    ASSIGN_OR_RETURN(const Actions reply, session.Query(rows));
    for (int64_t i = 0; i < std::ssize(tables); ++i) {
      Table& table = tables[i];
      const absl::StatusOr<Environment::Outcome> outcome =
          table.env->Step(actions.Read(reply, i), random);
      if (!outcome.ok()) return absl::InternalError(outcome.status().message());
      const bool second_moved = player && row(i)[spec.offset(*player)] != 0;
      table.total_reward += second_moved ? -outcome->reward : outcome->reward;
      ++table.length;
      if (!outcome->terminated && !outcome->truncated) continue;
      report.returns.push_back(std::exchange(table.total_reward, 0));
      report.lengths.push_back(std::exchange(table.length, 0));
      if (unstarted-- > 0) {
        table.env->Reset(random);
      } else {
        table.env.reset();
      }
    }
    std::erase_if(tables, [](const Table& table) { return table.env == nullptr; });
  }
  return report;
}

absl::StatusOr<Report> Solve(Session& session, const Game& game) {
  ASSIGN_OR_RETURN(const GameTree tree, GameTree::Walk(game));
  const size_t most = session.welcome.envs * session.spec.observation.row_bytes();
  std::vector<float> policy;
  for (std::span<const uint8_t> rest = tree.observations(); !rest.empty();) {
    const std::span<const uint8_t> rows = rest.first(std::min(most, rest.size()));
    ASSIGN_OR_RETURN(const Actions reply, session.Query(rows));
    policy.insert(policy.end(), reply.action_probs.begin(), reply.action_probs.end());
    rest = rest.subspan(rows.size());
  }
  return Report{.exploitability = tree.Exploitability(policy)};
}

absl::Status EvaluateAndReport(const ActorOptions& options, const Evaluate& request,
                               std::stop_token stop) {
  ASSIGN_OR_RETURN(Session session, Session::Open(options, Hello{request.number}, std::move(stop)));
  const std::unique_ptr<Environment> env = session.factory();
  const auto* const game = dynamic_cast<const Game*>(env.get());
  ASSIGN_OR_RETURN(const Report report,
                   game != nullptr ? Solve(session, *game) : Play(session, request.episodes));
  session.client->Send(report);
  return session.client->Receive<Goodbye>().status();
}

}  // namespace

absl::Status RunEvaluation(const ActorOptions& options, const Evaluate& request,
                           std::stop_token stop) {
  const absl::Status ended = EvaluateAndReport(options, request, std::move(stop));
  return absl::IsCancelled(ended) || absl::IsAborted(ended) ? absl::OkStatus() : ended;
}

}  // namespace rollpack
