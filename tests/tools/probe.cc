// Shows tests/python what the built-in environments do, to be compared with other libraries.
//   probe play NAME STEPS  prints each random step: obs, action, reward, ends, next obs
//   probe states NAME      prints each information state of a game: obs, mask
//   probe solve NAME       reads a policy for those, and prints its value and exploitability
//   probe games NAME COUNT [KWARGS]  prints random games: the cards, the moves, the first seat's
//   return

#include <cstring>
#include <iostream>

#include <nlohmann/json.hpp>

#include "actors/envs/registry.h"
#include "actors/evaluation/exploitability.h"
#include "actors/poker/holdem.h"
#include "rollpack/schema/exit_status.h"

namespace rollpack {
namespace {

using nlohmann::json;

std::vector<float> Obs(const Spec& spec, const uint8_t* row) {
  std::vector<float> obs(spec[0].elements());
  std::memcpy(obs.data(), row, spec[0].bytes());
  return obs;
}

absl::Status Play(Environment& env, int steps) {
  const EnvSpec spec = env.spec();
  Environment::Random random(1);
  std::vector<uint8_t> row(spec.observation.row_bytes());
  const auto observe = [&] {
    env.Observe(row);
    return Obs(spec.observation, row.data());
  };
  env.Reset(random);
  for (int step = 0; step < steps; ++step) {
    const std::vector<float> obs = observe();
    const auto choice = static_cast<int64_t>(random() % spec.actions);
    const float value = std::uniform_real_distribution<float>(-2, 2)(random);
    ASSIGN_OR_RETURN(
        const Environment::Outcome outcome,
        spec.is_continuous() ? env.Step(std::span(&value, 1), random) : env.Step(choice, random));
    std::cout << json{obs,
                      spec.is_continuous() ? json::array({value}) : json(choice),
                      outcome.reward,
                      outcome.terminated,
                      outcome.truncated,
                      observe()}
              << '\n';
    if (outcome.terminated || outcome.truncated) env.Reset(random);
  }
  return absl::OkStatus();
}

// A move is its player, its legal actions as ranges [first, end), and its action.
absl::Status PlayGames(Environment& env, int count) {
  const EnvSpec spec = env.spec();
  Environment::Random random(1);
  std::vector<uint8_t> row(spec.observation.row_bytes());
  const auto* const holdem = dynamic_cast<const Holdem*>(&env);
  for (int game = 0; game < count; ++game) {
    env.Reset(random);
    json cards = json::array();
    for (int i = 0; holdem != nullptr && i < 9; ++i) {
      const int bit = std::countr_zero(holdem->deal()[i]);
      cards.push_back(bit % 16 * 4 + bit / 16);
    }
    json moves;
    double result = 0;
    for (Environment::Outcome outcome; !outcome.terminated;) {
      env.Observe(row);
      const std::vector<int64_t> legal = LegalActionsIn(spec, row);
      std::vector<std::array<int64_t, 2>> ranges;
      for (const int64_t action : legal) {
        if (ranges.empty() || ranges.back()[1] != action) ranges.push_back({action, action});
        ++ranges.back()[1];
      }
      // Uniform raises would end nearly every hand before the flop, so most moves are small.
      const bool is_small = holdem != nullptr && random() % 8 != 0;
      const int64_t drawn =
          legal[random() % (is_small ? std::min<size_t>(legal.size(), 4) : legal.size())];
      const int64_t action = is_small && random() % 2 == 0 ? 1 : drawn;
      moves.push_back({MoverIn(spec, row), ranges, action});
      ASSIGN_OR_RETURN(outcome, env.Step(action, random));
      result += MoverIn(spec, row) == 0 ? outcome.reward : -outcome.reward;
    }
    std::cout << json{cards, moves, result} << '\n';
  }
  return absl::OkStatus();
}

absl::Status Probe(const std::vector<std::string>& arguments) {
  ASSIGN_OR_RETURN(const EnvironmentFactory factory,
                   FindEnvironment({arguments.at(1), arguments.size() > 3 ? arguments[3] : ""}));
  const std::unique_ptr<Environment> env = factory();
  if (arguments[0] == "play") return Play(*env, std::stoi(arguments.at(2)));
  if (arguments[0] == "games") return PlayGames(*env, std::stoi(arguments.at(2)));
  ASSIGN_OR_RETURN(const GameTree tree, GameTree::Walk(dynamic_cast<const Game&>(*env)));
  if (arguments[0] == "solve") {
    const std::vector<float> policy = json::parse(std::cin);
    std::cout << json{tree.Value(policy), tree.Exploitability(policy)} << '\n';
    return absl::OkStatus();
  }
  const EnvSpec spec = env->spec();
  for (size_t at = 0; at < tree.observations().size(); at += spec.observation.row_bytes()) {
    const uint8_t* const row = &tree.observations()[at];
    const uint8_t* const mask = row + spec.observation.offset(2);
    std::cout << json{Obs(spec.observation, row), std::vector(mask, mask + spec.actions)} << '\n';
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Probe); }
