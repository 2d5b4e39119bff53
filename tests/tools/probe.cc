// Shows tests/python what the built-in environments do, to be compared with other libraries.
//   probe play NAME STEPS  prints each random step: obs, action, reward, ends, next obs
//   probe states NAME      prints each information state of a game: obs, mask
//   probe solve NAME       reads a policy for those, and prints its value and exploitability

#include <cstring>
#include <iostream>

#include <nlohmann/json.hpp>

#include "actors/exploitability.h"
#include "actors/registry.h"
#include "schema/exit_status.h"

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

absl::Status Probe(const std::vector<std::string>& arguments) {
  ASSIGN_OR_RETURN(const EnvironmentFactory factory, FindEnvironment({arguments.at(1), ""}));
  const std::unique_ptr<Environment> env = factory();
  if (arguments[0] == "play") return Play(*env, std::stoi(arguments.at(2)));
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
