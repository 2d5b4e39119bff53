#include "actors/registry.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/match.h>

#include "actors/cartpole.h"
#include "actors/catch.h"
#include "actors/corridor.h"
#include "actors/kuhn.h"
#include "actors/leduc.h"
#include "actors/pendulum.h"
#include "schema/settings.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// Reads [env.kwargs], and knows afterwards which keys nobody asked for.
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

struct Entry {
  const char* name;
  absl::StatusOr<EnvironmentFactory> (*make)(Kwargs&);
};

constexpr std::array kEnvironments = {
    Entry{"cartpole", MakeCartPole}, Entry{"catch", Make<Catch>}, Entry{"corridor", MakeCorridor},
    Entry{"kuhn", Make<Kuhn>},       Entry{"leduc", Make<Leduc>}, Entry{"pendulum", MakePendulum},
};

}  // namespace

std::vector<std::string> EnvironmentNames() {
  std::vector<std::string> names;
  names.reserve(kEnvironments.size());
  for (const Entry& entry : kEnvironments) names.emplace_back(entry.name);
  return names;
}

absl::StatusOr<EnvRequest> ReadEnvRequest(const std::string& env,
                                          const std::vector<std::string>& overrides) {
  ASSIGN_OR_RETURN(toml::table table, ParseToml(env, "[env]"));
  RETURN_IF_ERROR(ApplyOverrides(overrides, table));
  toml::table own;
  RETURN_IF_ERROR(ApplyOverrides(overrides, own));
  EnvRequest request = {.name = {}, .kwargs = {}, .is_own_choice = own.contains("name")};
  for (auto&& [key, value] : table) {
    if (key == "name") {
      ASSIGN_OR_RETURN(request.name, ReadString("env.name", value));
    } else if (key == "kwargs") {
      if (!value.is_table()) return WrongType("env.kwargs", value, "a table");
      value.as_table()->is_inline(false);
      request.kwargs = FormatToml(value);
    } else {
      return UnknownKey("env." + std::string(key.str()), {"env.name", "env.kwargs"});
    }
  }
  return request;
}

absl::StatusOr<EnvironmentFactory> FindEnvironment(const EnvRequest& request) {
  const std::string& name = request.name;
  if (name.empty()) return Invalid("env.name is missing; add env.name=NAME to this command");
  ASSIGN_OR_RETURN(toml::table arguments, ParseToml(request.kwargs, "env.kwargs"));
  for (const Entry& entry : kEnvironments) {
    if (name != entry.name) continue;
    Kwargs kwargs(std::move(arguments));
    ASSIGN_OR_RETURN(EnvironmentFactory factory, entry.make(kwargs));
    RETURN_IF_ERROR(kwargs.CheckAllKnown());
    return factory;
  }
  return Invalid("env.name: unknown environment ", Quote(name), "; ",
                 Suggest(name, EnvironmentNames()),
                 " (others are gym:ID, spiel:GAME and py:MODULE:FACTORY)");
}

}  // namespace rollpack
