#include <cstring>

#include <absl/strings/str_replace.h>

#include "actors/envs/cartpole.h"
#include "actors/envs/registry.h"
#include "actors/loop/native_group.h"
#include "rollpack/schema/checks.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using Bytes = std::vector<uint8_t>;

EnvironmentFactory Named(const std::string& name, const std::vector<std::string>& overrides = {}) {
  return Must(FindEnvironment(Must(ReadEnvRequest("name = '" + name + "'", overrides))));
}

// What every environment must do. Adding one to the registry adds it here.
class Conformance : public testing::TestWithParam<std::string> {
 protected:
  // Plays random legal actions, and checks each message as the server would. Returns all it saw.
  Bytes Play(uint64_t seed, int64_t steps) {
    constexpr int64_t kEnvs = 3;
    const auto group = Must(NativeSource(factory_).make(kEnvs, seed));
    std::mt19937_64 random(7);
    const Spec& row = spec_.observation;
    const std::optional<size_t> mask = row.Find(fields::kActionMask);
    Bytes seen;
    for (int64_t step = 0; step < steps; ++step) {
      Act act = group->act();
      act.sequence = step;
      Must(CheckAct(act, spec_, kEnvs));
      seen.insert(seen.end(), act.observations.begin(), act.observations.end());
      episodes_ += std::ssize(act.final_observations) / row.row_bytes();
      std::vector<int64_t> actions(kEnvs);
      for (int64_t env = 0; env < kEnvs; ++env) {
        do {
          actions[env] = static_cast<int64_t>(random() % spec_.actions);
        } while (mask &&
                 act.observations[env * row.row_bytes() + row.offset(*mask) + actions[env]] == 0);
      }
      const std::vector<float> values(kEnvs * spec_.actions, static_cast<float>(step % 7 - 3));
      Must(group->Step({.actions = actions, .values = values}, spec_));
    }
    return seen;
  }

  EnvironmentFactory factory_ = Named(GetParam());
  EnvSpec spec_ = factory_()->spec();
  int64_t episodes_ = 0;
};
INSTANTIATE_TEST_SUITE_P(All, Conformance, testing::ValuesIn(EnvironmentNames()),
                         [](const auto& name) {
                           return absl::StrReplaceAll(name.param, {{"-", "_"}});
                         });

TEST_P(Conformance, SendsValidMessagesAndItsEpisodesEnd) {
  Must(spec_.Check());
  Play(1, 2000);
  EXPECT_GT(episodes_, 3);
}

TEST_P(Conformance, TheSameSeedGivesTheSameEpisodes) { EXPECT_EQ(Play(5, 300), Play(5, 300)); }

TEST_P(Conformance, ObserveWritesEveryByteAndResetForgetsThePast) {
  const std::unique_ptr<Environment> fresh = factory_();
  const std::unique_ptr<Environment> used = factory_();
  Environment::Random random(1);
  used->Reset(random);
  if (spec_.is_continuous()) Must(used->Step(std::span<const float>(spec_.high), random));
  for (int64_t action = 0; !spec_.is_continuous() && !used->Step(action, random).ok(); ++action) {
    ASSERT_LT(action, spec_.actions);
  }
  Environment::Random twin = random;
  used->Reset(random);
  fresh->Reset(twin);
  Bytes zeros(spec_.observation.row_bytes(), 0);
  Bytes ones(zeros.size(), 0xff);
  fresh->Observe(zeros);
  used->Observe(ones);
  EXPECT_EQ(zeros, ones);
}

TEST_P(Conformance, AnIllegalActionIsAnError) {
  const std::unique_ptr<Environment> env = factory_();
  Environment::Random random(1);
  env->Reset(random);
  Bytes row(spec_.observation.row_bytes());
  env->Observe(row);
  EXPECT_FALSE(env->Step(-1, random).ok());
  EXPECT_FALSE(env->Step(spec_.actions, random).ok());
  const std::optional<size_t> mask = spec_.observation.Find(fields::kActionMask);
  for (int64_t action = 0; mask && action < spec_.actions; ++action) {
    if (row[spec_.observation.offset(*mask) + action] == 0) {
      EXPECT_FALSE(env->Step(action, random).ok());
    }
  }
}

std::vector<float> Floats(std::span<const uint8_t> bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

// The expected values are Gymnasium 1.4's, from the same state and actions.
TEST(CartPole, FollowsGymnasiumUntilThePoleFalls) {
  CartPole env(500);
  Environment::Random random(1);
  env.ResetTo({0.01, -0.02, 0.03, 0.04});
  Bytes row(16);
  for (int step = 0; step <= 11; ++step) {
    const Environment::Outcome outcome = Must(env.Step(step == 1 ? 0 : 1, random));
    EXPECT_EQ(outcome.reward, 1);
    EXPECT_EQ(outcome.terminated, step == 11);
  }
  env.Observe(row);
  EXPECT_THAT(Floats(row), ElementsAre(FloatEq(0.18444394F), FloatEq(1.9325364F),
                                       FloatEq(-0.22469886F), FloatEq(-2.972938F)));
}

TEST(CartPole, EndsAtTheEdgeOfTheTrackOrAfter500Steps) {
  Environment::Random random(1);
  CartPole edge(500);
  edge.ResetTo({.position = 2.39, .velocity = 0.6});
  EXPECT_TRUE(Must(edge.Step(0, random)).terminated);

  const std::unique_ptr<Environment> env = Named("cartpole")();
  env->Reset(random);
  Bytes row(16);
  for (int step = 1; step <= 500; ++step) {
    env->Observe(row);
    const std::vector<float> obs = Floats(row);
    const bool right = 0.1 * obs[0] + 0.3 * obs[1] + 3 * obs[2] + obs[3] > 0;
    const Environment::Outcome outcome = Must(env->Step(right ? 1 : 0, random));
    ASSERT_FALSE(outcome.terminated);
    ASSERT_EQ(outcome.truncated, step == 500);
  }
}

TEST(EnvGroup, SendsTheFinalObservationBesideTheNextEpisodesFirst) {
  const EnvSource source = NativeSource(Named("corridor", {"env.kwargs.length=3"}));
  const auto group = Must(source.make(2, 1));
  Must(group->Step({.actions = std::vector<int64_t>{1, 1}}, source.spec));
  Must(group->Step({.actions = std::vector<int64_t>{0, 1}}, source.spec));
  const Act act = group->act();
  EXPECT_THAT(ToVector(act.terminated), ElementsAre(0, 1));
  ASSERT_EQ(2 * act.final_observations.size(), act.observations.size());
  EXPECT_THAT(ToVector(act.final_observations.first(3)), ElementsAre(0, 0, 1));
  EXPECT_THAT(ToVector(act.observations.subspan(act.final_observations.size(), 3)),
              ElementsAre(1, 0, 0));
}

TEST(Registry, NamesWhatItDoesNotKnow) {
  const auto find = [](const std::string& change) {
    const absl::StatusOr<EnvRequest> request = ReadEnvRequest("name = 'cartpole'", {change});
    return request.ok() ? FindEnvironment(*request).status() : request.status();
  };
  EXPECT_TRUE(Fails(find("env.name=cartpol"), "did you mean cartpole?"));
  EXPECT_TRUE(
      Fails(find("env.kwargs.max_episode_step=9"), "did you mean env.kwargs.max_episode_steps?"));
  EXPECT_TRUE(Fails(find("env.kwargs.max_episode_steps=0"), "got 0"));
  EXPECT_TRUE(Fails(find("env.kwargs=3"), "expected a table"));
  EXPECT_TRUE(Fails(find("env.nme=x"), "env.nme: unknown key"));
  EXPECT_TRUE(Fails(find("run.seed=1"), "only env.KEY=VALUE"));
}

}  // namespace
}  // namespace rollpack
