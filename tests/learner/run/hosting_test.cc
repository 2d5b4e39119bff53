// The learner as a library: a whole run and its evaluation, inside another program.

#include <future>
#include <memory>
#include <string>

#include <nlohmann/json.hpp>

#include "actors/envs/cartpole.h"
#include "rollpack/actor.h"
#include "rollpack/learner/run.h"
#include "rollpack/schema/files.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

TEST(Hosting, AProgramTrainsAndEvaluatesWithItsOwnActorThread) {
  const TempFolder folder;
  const std::string address = "ipc://" + (folder / "socket").string();
  DefaultBackend backend;
  std::future<absl::Status> actor;
  const auto start_actor = [&](const std::string& bound, const std::string& /*device*/) {
    actor = std::async(std::launch::async, [bound] {
      return RunActor({.address = bound}, [] { return std::make_unique<CartPole>(500); });
    });
  };
  const auto go_on = [] { return absl::OkStatus(); };

  Must(RunLearner({.config = Must(ParseConfig("env.name = 'cartpole'", "test",
                                              {"run.steps=2048", "actors.envs=8", "eval.episodes=4",
                                               "learner.device=cpu"})),
                   .folder = folder / "run",
                   .address = address,
                   .security = {},
                   .interruption = go_on,
                   .may_return = [] { return false; },
                   .on_listening = start_actor},
                  backend));
  Must(actor.get());
  const auto summary = nlohmann::json::parse(Must(ReadFile(folder / "run/summary.json")));
  EXPECT_EQ(summary["status"], "finished");
  EXPECT_EQ(summary["steps"], 2048);

  const auto result =
      nlohmann::json::parse(Must(EvaluateSaved({folder / "run/policy.safetensors",
                                                {"eval.episodes=3", "eval.device=cpu"},
                                                address,
                                                go_on,
                                                start_actor},
                                               backend)));
  Must(actor.get());
  EXPECT_EQ(result["eval_episodes"], 3);
  EXPECT_EQ(result["steps"], 2048);
}

}  // namespace
}  // namespace rollpack
