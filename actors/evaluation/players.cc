#include "actors/evaluation/players.h"

#include <algorithm>
#include <random>
#include <utility>

#include "rollpack/schema/status.h"
#include "rollpack/service/policy_session.h"

namespace rollpack {
namespace {

template <typename Choose>
Player ChoosingAmongLegal(const EnvSpec& spec, Choose choose) {
  return [=](const Turns& turns) mutable {
    std::vector<int64_t> actions;
    const int64_t bytes = spec.observation.row_bytes();
    for (std::span<const uint8_t> rest = turns.rows; !rest.empty(); rest = rest.subspan(bytes))
      actions.push_back(choose(LegalActionsIn(spec, rest)));
    return actions;
  };
}

}  // namespace

AskPolicy AskThrough(PolicySession& session) {
  return [&session](std::span<const uint8_t> rest) -> absl::StatusOr<PolicyAnswers> {
    const size_t max_query_bytes = session.welcome.envs * session.spec.observation.row_bytes();
    PolicyAnswers all;
    while (!rest.empty()) {
      const std::span<const uint8_t> rows = rest.first(std::min(max_query_bytes, rest.size()));
      ASSIGN_OR_RETURN(const Actions reply, session.Query(rows));
      if (reply.action_probs.empty())
        return absl::InternalError("the policy gave no probabilities");
      all.actions.insert(all.actions.end(), reply.actions.begin(), reply.actions.end());
      all.action_probs.insert(all.action_probs.end(), reply.action_probs.begin(),
                              reply.action_probs.end());
      rest = rest.subspan(rows.size());
    }
    return all;
  };
}

Player PolicyPlayer(AskPolicy ask) {
  return [ask = std::move(ask)](const Turns& turns) -> absl::StatusOr<std::vector<int64_t>> {
    ASSIGN_OR_RETURN(PolicyAnswers answers, ask(turns.rows));
    return std::move(answers.actions);
  };
}

Player RandomPlayer(const EnvSpec& spec, uint64_t seed) {
  return ChoosingAmongLegal(
      spec, [random = std::mt19937_64(seed)](const std::vector<int64_t>& legal) mutable {
        return legal[random() % legal.size()];
      });
}

Player FixedPokerPlayer(const EnvSpec& spec, int64_t preferred) {
  return ChoosingAmongLegal(spec, [preferred](const std::vector<int64_t>& legal) {
    const auto found = std::ranges::lower_bound(legal, preferred);
    return found == legal.end() ? 1 : *found;
  });
}

std::vector<int64_t> LegalActionsIn(const EnvSpec& spec, std::span<const uint8_t> row) {
  const std::optional<size_t> mask = spec.observation.Find(fields::kActionMask);
  std::vector<int64_t> legal;
  for (int64_t action = 0; action < spec.actions; ++action) {
    if (!mask || row[spec.observation.offset(*mask) + action] != 0) legal.push_back(action);
  }
  return legal;
}

int MoverIn(const EnvSpec& spec, std::span<const uint8_t> row) {
  return row[spec.observation.offset(*spec.observation.Find(fields::kPlayer))];
}

}  // namespace rollpack
