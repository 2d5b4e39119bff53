#include "actors/envs/registry.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/match.h>

#include "actors/envs/board_env.h"
#include "actors/envs/cartpole.h"
#include "actors/envs/catch.h"
#include "actors/envs/corridor.h"
#include "actors/envs/pendulum.h"
#include "actors/poker/holdem.h"
#include "actors/poker/kuhn.h"
#include "actors/poker/leduc.h"
#include "rollpack/games/all_games.h"
#include "rollpack/schema/settings.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Reads [env.kwargs], and remembers which keys were read, so that any other key can be reported as
// unknown.
class Kwargs {
 public:
  explicit Kwargs(toml::table table) : table_(std::move(table)) {}

  absl::StatusOr<int64_t> Integer(const std::string& key, int64_t fallback, int64_t least,
                                  int64_t most) {
    known_.push_back(kPrefix + key);
    const toml::node* node = table_.get(key);
    if (node == nullptr) return fallback;
    return ReadInteger(known_.back(), *node, least, most);
  }

  absl::Status CheckAllKnown() const {
    for (const auto& [key, value] : table_) {
      const std::string name = kPrefix + std::string(key.str());
      if (std::ranges::count(known_, name) == 0) return UnknownKey(name, known_);
    }
    return absl::OkStatus();
  }

 private:
  static constexpr const char* kPrefix = "env.kwargs.";
  toml::table table_;
  std::vector<std::string> known_;
};

absl::StatusOr<EnvironmentFactory> MakeCartPole(Kwargs& kwargs) {
  ASSIGN_OR_RETURN(const int64_t limit, kwargs.Integer("max_episode_steps", 500, 1, 1'000'000'000));
  return [limit] { return std::make_unique<CartPole>(limit); };
}

absl::StatusOr<EnvironmentFactory> MakeCorridor(Kwargs& kwargs) {
  ASSIGN_OR_RETURN(const int64_t length, kwargs.Integer("length", 8, 2, 100'000));
  return [length] { return std::make_unique<Corridor>(length); };
}

absl::StatusOr<EnvironmentFactory> MakePendulum(Kwargs& kwargs) {
  ASSIGN_OR_RETURN(const int64_t limit, kwargs.Integer("max_episode_steps", 200, 1, 1'000'000'000));
  return [limit] { return std::make_unique<Pendulum>(limit); };
}

absl::StatusOr<EnvironmentFactory> MakeHoldem(Kwargs& kwargs) {
  ASSIGN_OR_RETURN(const int64_t stack, kwargs.Integer("stack", 50, 2, 10'000));
  const int64_t most = std::min<int64_t>(HoldemRules::kMaxRaiseSizes, stack * kBigBlind);
  ASSIGN_OR_RETURN(const int64_t raises, kwargs.Integer("raises", most, 1, most));
  return [rules = std::make_shared<const HoldemRules>(stack, raises)] {
    return std::make_unique<Holdem>(rules);
  };
}

template <typename Kind>
absl::StatusOr<EnvironmentFactory> Make(Kwargs& /*kwargs*/) {
  return [] { return std::make_unique<Kind>(); };
}

absl::Status ApplyOverrides(const std::vector<std::string>& overrides, toml::table& env) {
  for (const std::string& assignment : overrides) {
    if (!absl::StartsWith(assignment, "env.")) {
      return Invalid(Quote(assignment), ": an actor takes only env.KEY=VALUE");
    }
    RETURN_IF_ERROR(ApplyOverride(assignment.substr(4), env));
  }
  return absl::OkStatus();
}

struct BuiltInEnv {
  const char* name;
  absl::StatusOr<EnvironmentFactory> (*make)(Kwargs&);
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a type.
#define BOARD_ENV(Rules) BuiltInEnv{Rules::kName, Make<BoardEnv<Rules>>},
constexpr std::array kEnvironments = {
    BuiltInEnv{"cartpole", MakeCartPole}, BuiltInEnv{"catch", Make<Catch>},
    BuiltInEnv{"corridor", MakeCorridor}, BuiltInEnv{"holdem", MakeHoldem},
    BuiltInEnv{"kuhn", Make<Kuhn>},       BuiltInEnv{"leduc", Make<Leduc>},
    BuiltInEnv{"pendulum", MakePendulum}, ROLLPACK_BOARD_GAMES(BOARD_ENV)};

}  // namespace

std::vector<std::string> EnvironmentNames() {
  std::vector<std::string> names;
  names.reserve(kEnvironments.size());
  for (const BuiltInEnv& entry : kEnvironments) names.emplace_back(entry.name);
  return names;
}

absl::StatusOr<EnvRequest> ReadEnvRequest(const std::string& env,
                                          const std::vector<std::string>& overrides) {
  ASSIGN_OR_RETURN(toml::table table, ParseToml(env, "[env]"));
  RETURN_IF_ERROR(ApplyOverrides(overrides, table));
  toml::table own;
  RETURN_IF_ERROR(ApplyOverrides(overrides, own));
  EnvRequest request = {.name = {}, .kwargs = {}, .is_from_command_line = own.contains("name")};
  request.wrappers_are_from_command_line = own.contains("wrappers");
  toml::table adapters;
  for (auto&& [key, value] : table) {
    if (key == "name") {
      ASSIGN_OR_RETURN(request.name, ReadString("env.name", value));
    } else if (key == "kwargs") {
      if (!value.is_table()) return WrongType("env.kwargs", value, "a table");
      value.as_table()->is_inline(false);
      request.kwargs = FormatToml(value);
    } else if (key == "wrappers" || key == "ignore") {
      if (!value.is_array()) return WrongType("env." + std::string(key.str()), value, "a list");
      if (!value.as_array()->empty()) adapters.insert(key, value);
    } else {
      return UnknownKey("env." + std::string(key.str()),
                        {"env.name", "env.kwargs", "env.wrappers", "env.ignore"});
    }
  }
  if (!adapters.empty()) request.adapters = FormatToml(adapters);
  return request;
}

absl::StatusOr<EnvironmentFactory> FindEnvironment(const EnvRequest& request) {
  const std::string& name = request.name;
  if (name.empty()) return Invalid("env.name is missing; add env.name=NAME to this command");
  ASSIGN_OR_RETURN(toml::table arguments, ParseToml(request.kwargs, "env.kwargs"));
  for (const BuiltInEnv& entry : kEnvironments) {
    if (name != entry.name) continue;
    if (!request.adapters.empty())
      return Invalid("env.wrappers and env.ignore are for Python environments, and not for ", name);
    Kwargs kwargs(std::move(arguments));
    ASSIGN_OR_RETURN(EnvironmentFactory factory, entry.make(kwargs));
    RETURN_IF_ERROR(kwargs.CheckAllKnown());
    return factory;
  }
  return Invalid("env.name: unknown environment ", Quote(name), "; ",
                 Suggest(name, EnvironmentNames()),
                 " (others are gym:ID, spiel:GAME, zoo:MODULE and py:MODULE:FACTORY)");
}

}  // namespace rollpack
