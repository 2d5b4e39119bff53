#include "rollpack/learner/config.h"

#include <sstream>

#include "rollpack/schema/files.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

absl::StatusOr<Config> With(const std::vector<std::string>& overrides) {
  return ParseConfig("[env]\nname = 'cartpole'\n[run]\nsteps = 10\n", "file", overrides);
}

TEST(Config, OverridesTakeValuesAsPeopleTypeThem) {
  const Config config = Must(With(
      {"run.steps=1e6", "learner.learning_rate=1", "learner.device=cuda:0", "model.hidden=[8, 4]",
       " model.activation = \"relu\" ", "actors.envs=1_000", "learner.anneal=false",
       "env.name=gym:Acrobot-v1", "env.kwargs.a.b=2", "learner.gamma=.5"}));
  EXPECT_EQ(config.run.steps, 1'000'000);
  EXPECT_EQ(config.learner.learning_rate, 1.0);
  EXPECT_EQ(config.learner.gamma, 0.5);
  EXPECT_EQ(config.learner.device, "cuda:0");
  EXPECT_THAT(config.model.hidden, testing::ElementsAre(8, 4));
  EXPECT_EQ(config.model.activation, "relu");
  EXPECT_EQ(config.actors.envs, 1000);
  EXPECT_FALSE(config.learner.anneal);
  EXPECT_EQ(config.env.name, "gym:Acrobot-v1");
  EXPECT_THAT(config.env.toml, testing::HasSubstr("b = 2"));
}

TEST(Config, AFileSavedOnWindowsMeansTheSame) {
  const Config saved = Must(ParseConfig(
      "\xef\xbb\xbf[env]\r\nname = \"cartpole\"\r\n\r\n[run]\r\nsteps = 1e1 # é", "file"));
  EXPECT_EQ(FormatConfig(saved), FormatConfig(Must(With({}))));
}

TEST(Config, TheResolvedFormReadsBackExactly) {
  const Config config = Must(With({"learner.learning_rate=0.30000000000000004", "run.seconds=1e9",
                                   R"(env.name=a"b\c)", "env.kwargs={x=[1.5], y='z'}"}));
  const std::string text = FormatConfig(config);
  EXPECT_THAT(text, testing::HasSubstr("gamma = 0.99\n"));
  const Config back = Must(ParseConfig(text, "file"));
  EXPECT_EQ(back.learner.learning_rate, 0.30000000000000004);
  EXPECT_EQ(back.env.name, R"(a"b\c)");
  EXPECT_EQ(FormatConfig(back), text);
}

TEST(Config, MistakesAreNamedWithTheWayOut) {
  for (const auto& [typed, said] : std::vector<std::pair<std::string, std::string>>{
           {"run.step=5", "run.step: unknown key; did you mean run.steps?"},
           {"seed=5", "seed: unknown key; did you mean run.seed?"},
           {"ppo.gamma=1", "did you mean learner.gamma?"},
           {"lerner.epochs=1", "did you mean learner.epochs?"},
           {"env.kwarg.x=1", "env.kwarg.x: unknown key"},
           {"extra={}", "extra: unknown key"},
           {"run=3", "run: got 3, expected a table"},
           {"run.steps.x=3", "steps is a value"},
           {"run.steps", "expected KEY=VALUE"},
           {"run.steps=many", "run.steps: got the text \"many\", expected a whole number"},
           {"run.steps=1\nx=2", R"(got the text "1\x0ax=2")"},
           {"run.steps=1.5", "expected a whole number"},
           {"run.steps=true", "expected a whole number"},
           {"run.steps=1e30", "expected a value from 1 to"},
           {"run.steps=inf", "expected a value from 1 to"},
           {"actors.count=0", "actors.count: got 0, expected a value from 1 to 4096"},
           {"learner.gamma=1.5", "expected a value from 0 to 1"},
           {"learner.gamma=nan", "expected a value from 0 to 1"},
           {"learner.anneal=yes", "expected true or false"},
           {"learner.algorithm=pp0", "did you mean ppo?"},
           {"model.hidden=64", "such as [64, 64]"},
           {"model.hidden=[64, 0]", "model.hidden: got 0"},
           {"env.name=", "env.name is missing"}}) {
    EXPECT_TRUE(Fails(With({typed}), said)) << typed;
  }
  EXPECT_TRUE(Fails(With({"actors.count=4096", "actors.envs=4096"}), "steps a batch"));
  EXPECT_TRUE(Fails(ParseConfig("[env]\nname = cartpole", "my.toml"), "my.toml, line 2"));
  EXPECT_TRUE(Fails(ParseConfig("", "my.toml"), "env.name is missing"));
}

TEST(Config, ResumingAllowsNewLimitsButNotANewModelOrEnvironment) {
  const Config saved = Must(With({"env.kwargs.a=1"}));
  const auto resume = [&](const std::string& change) {
    return CheckResumable(saved, Must(With({"env.kwargs={a=1}", change})));
  };
  EXPECT_TRUE(resume("run.steps=99").ok());
  EXPECT_TRUE(resume("actors.count=3").ok());
  EXPECT_TRUE(Fails(resume("model.hidden=[8]"), "model.hidden was [64, 64] and is now [8]"));
  EXPECT_TRUE(Fails(resume("model.activation=relu"), "model.activation"));
  EXPECT_TRUE(Fails(resume("env.name=corridor"), "env.name was cartpole"));
  EXPECT_TRUE(Fails(resume("env.kwargs.a=2"), "a = 2"));
}

TEST(Config, TheManualGivesEveryKeyWithItsDefault) {
  const std::string manual = Must(ReadFile(ROLLPACK_GOLDEN "/../../docs/configuration.md"));
  std::istringstream lines(FormatConfig(Must(ParseConfig("env.name = 'x'", "file"))));
  std::string section;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('[')) section = line.substr(1, line.size() - 2);
    const size_t equals = line.find(" = ");
    if (equals == std::string::npos || section == "env") continue;
    EXPECT_NE(manual.find("| `" + section + "." + line.replace(equals, 3, "` | `") + "` |"),
              std::string::npos)
        << line;
  }
}

}  // namespace
}  // namespace rollpack
