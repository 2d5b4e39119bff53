#include "rollpack/spec.h"

#include "rollpack/env_spec.h"
#include "rollpack/schema/text.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

TEST(Spec, HoldemRowIsPackedWithNoPadding) {
  const Spec spec = Must(Spec::Create({{"policy_data", {659}},
                                       {"value_data", {693}},
                                       {"action_mask", {102}, DType::kBool},
                                       {"rewards"},
                                       {"regret_probs"}}));
  EXPECT_EQ(spec.row_bytes(), 5518);
  EXPECT_EQ(spec.offset(3), 5510);
}

TEST(Spec, RefusesImpossibleFieldsByName) {
  EXPECT_TRUE(Fails(Spec::Create({}), "1 to 256 fields"));
  EXPECT_TRUE(Fails(Spec::Create({{"a"}, {"a"}}), "field \"a\": appears twice"));
  EXPECT_TRUE(Fails(Spec::Create({{"a\nb"}}), R"(field "a\x0ab")"));
  EXPECT_TRUE(Fails(Spec::Create({{"a", {3, 0}}}), "float32[3, 0] has an axis below 1"));
  EXPECT_TRUE(Fails(Spec::Create({{"a", {1L << 32, 1L << 32}}}), "is over"));
  EXPECT_TRUE(Fails(Spec::Create({{"a", std::vector<int64_t>(9, 1)}}), "has 9 axes"));
  EXPECT_TRUE(Fails(ParseDType("float"), "unknown dtype \"float\""));
}

TEST(Spec, NamesTheFirstDifference) {
  const Spec spec = Must(Spec::Create({{"obs", {4}}, {"b"}}));
  const auto expect = [&](std::vector<Field> fields) {
    return spec.Expect(Must(Spec::Create(std::move(fields))));
  };
  EXPECT_TRUE(expect({{"obs", {4}}, {"b"}}).ok());
  EXPECT_TRUE(Fails(expect({{"obs", {5}}, {"b"}}), "\"obs\": got float32[5], expected float32[4]"));
  EXPECT_TRUE(Fails(expect({{"obs", {4}}}), "\"b\": is missing"));
  EXPECT_TRUE(Fails(expect({{"obs", {4}}, {"b"}, {"c"}}), "\"c\": is not expected"));
  EXPECT_TRUE(Fails(expect({{"b"}, {"obs", {4}}}), "\"b\": is at position 0"));
}

TEST(EnvSpec, NeedsObsAndAMaskThatFitsTheActions) {
  const auto check = [](std::vector<Field> fields, int64_t actions) {
    return EnvSpec{Must(Spec::Create(std::move(fields))), actions}.Check();
  };
  EXPECT_TRUE(check({{"obs"}, {"action_mask", {3}, DType::kBool}}, 3).ok());
  EXPECT_TRUE(Fails(check({{"obs"}, {"action_mask", {3}, DType::kBool}}, 2), "expected bool[2]"));
  EXPECT_TRUE(Fails(check({{"value_obs"}}, 2), "\"obs\": is missing"));
  EXPECT_TRUE(Fails(check({{"obs"}, {"reward"}}, 2), "\"reward\""));
  EXPECT_TRUE(Fails(check({{"obs"}}, 0), "got 0"));
}

TEST(Text, SuggestsTheNearestNameOrListsAll) {
  EXPECT_EQ(Suggest("run.step", {"run.seed", "run.steps"}), "did you mean run.steps?");
  EXPECT_EQ(Suggest("pong", {"cartpole", "corridor"}), "known: cartpole, corridor");
}

}  // namespace
}  // namespace rollpack
