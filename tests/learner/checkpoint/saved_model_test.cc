// A policy's layers, as a checkpoint keeps them.

#include <array>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_replace.h>

#include "rollpack/learner/algorithm_spec.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

Model PolicyOf(const EnvSpec& env, const std::vector<std::string>& overrides) {
  const AlgorithmSpec spec =
      Must(AlgorithmSpec::For(Must(ParseConfig("env.name = 'x'", "test", overrides)), env));
  return spec.models[spec.policy()];
}

TEST(SavedModel, EveryKindOfPolicyComesBackFromItsJson) {
  const Spec image = Must(Spec::Create({{"obs", {2, 40, 40}, DType::kUint8}}));
  const EnvSpec discrete = {image, 3};
  const EnvSpec continuous = {image, 1, {-1}, {1}};
  for (const auto& [env, key] : {std::pair{discrete, "learner.algorithm=dqn"},
                                 {discrete, "model.type=impala"},
                                 {discrete, "model.precision=bf16"},
                                 {continuous, "model.type=nature"},
                                 {continuous, "ppo.normalize_obs=true"}}) {
    const Model model = PolicyOf(env, {key});
    const Model loaded = Must(Model::FromJson("policy", model.Json(), env));
    EXPECT_EQ(loaded.Json(), model.Json()) << key;
    EXPECT_EQ(loaded.input, model.input) << key;
    EXPECT_EQ(loaded.size(), model.size()) << key;
  }
}

TEST(SavedModel, LayersThatCannotBeRunAreRejectedWithTheReason) {
  const EnvSpec env = {Must(Spec::Create({{"obs", {4}}})), 3};
  const std::string good = PolicyOf(env, {}).Json();
  for (const auto& [from, to, said] :
       {std::array{"tanh", "gelu", "unknown part \"gelu\""},
        {"obs", "other", "a field that its environment lacks"},
        {"\"outputs\":3", "\"outputs\":2", "do not fit"},
        {"softmax", "gaussian", "do not fit"},
        {"4,\"outputs\":64", "4,\"outputs\":4000", "layer 2 does not fit"},
        {"\"inputs\":4,", "\"inputs\":5,", "layer 0 does not fit"},
        {"linear", "conv", "layer 0 does not fit"},
        {":64", ":-64", "negative size"},
        {":64", ":4000000000000000000", "too large"},
        {"[", "", "cannot be read"}}) {
    EXPECT_TRUE(Fails(Model::FromJson("policy", absl::StrReplaceAll(good, {{from, to}}), env), said,
                      absl::StatusCode::kDataLoss));
  }
}

}  // namespace
}  // namespace rollpack
