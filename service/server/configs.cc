#include "rollpack/service/configs.h"

#include <limits>
#include <utility>

#include "rollpack/schema/keys.h"
#include "rollpack/schema/messages.h"
#include "rollpack/schema/settings.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

absl::StatusOr<Spec> ReadFields(const toml::table* tables) {
  if (tables == nullptr || tables->empty()) return Spec();
  std::vector<Field> fields;
  for (const auto& [name, table] : *tables) {
    Field& field = fields.emplace_back(Field{std::string(name)});
    std::string dtype = "float32";
    const std::string path = "buffer.fields." + Printable(field.name);
    RETURN_IF_ERROR(ReadKeys({{path, "shape", Key::Sizes{&field.shape, kNoLimit}},
                              {path, "dtype", Key::Text{&dtype}},
                              {path, "bits", Key::Flag{&field.bits}},
                              {path, "compress", Key::Flag{&field.compress}},
                              {path, "ragged", Key::Flag{&field.ragged}},
                              {path, "stack", Key::Integer{&field.stack, 0, kNoLimit}}},
                             table, path));
    const absl::StatusOr<DType> parsed = ParseDType(dtype);
    RETURN_IF_ERROR(About(path, parsed.status()));
    field.dtype = *parsed;
  }
  return Spec::Create(std::move(fields));
}

absl::StatusOr<Roles> ReadRoles(const toml::table* table) {
  Roles roles;
  if (table == nullptr) return roles;
  for (const auto& [role, field] : *table) {
    const std::optional<std::string> name = field.value<std::string>();
    if (!name) return Invalid("buffer.roles.", Printable(std::string(role)), ": expected a name");
    roles[std::string(role)] = *name;
  }
  return roles;
}

}  // namespace

absl::StatusOr<ServerOptions> ParseServerConfig(const std::vector<std::string>& assignments) {
  ServerOptions options = {.address = {}, .envs = 64};
  std::string name;
  int64_t seed = 0;
  double timeout = 30;
  ASSIGN_OR_RETURN(const toml::table table,
                   ReadConfig({{"env", "name", Key::Text{&name}},
                               {"env", "kwargs", Key::Table{}},
                               {"actors", "envs", Key::Integer{&options.envs, 1, kMaxActorEnvs}},
                               {"actors", "timeout_seconds", Key::Real{&timeout, 0.1, 1e6}},
                               {"run", "seed", Key::Integer{&seed, 0, kNoLimit}}},
                              "", "config", assignments));
  if (const toml::table* env = table["env"].as_table()) {
    toml::table plain = *env;
    plain.is_inline(false);
    options.env = FormatToml(plain);
  }
  options.seed = seed;
  options.peer_timeout = Milliseconds(timeout);
  return options;
}

absl::StatusOr<ServeConfig> ParseServeConfig(const std::string& text, const std::string& source,
                                             const std::vector<std::string>& overrides) {
  ServeConfig config;
  ReplayOptions& buffer = config.buffer;
  std::string sampler = "uniform";
  std::string window = "none";
  Prioritized prioritized;
  int64_t seed = 0;
  int64_t length = 0;
  int64_t stride = 0;
  double gamma = NStep().gamma;
  int64_t burn_in = 0;
  Recent recent;
  std::string eviction = "oldest";
  RateLimit limit;
  ASSIGN_OR_RETURN(
      const toml::table table,
      ReadConfig(
          {{"buffer", "capacity", Key::Integer{&buffer.capacity, 1, kNoLimit}},
           {"buffer", "fields", Key::Table{}},
           {"buffer", "seed", Key::Integer{&seed, 0, kNoLimit}},
           {"buffer", "gather_threads", Key::Integer{&buffer.gather_threads, 0, 256}},
           {"buffer", "sampler",
            Key::Text{&sampler, {"uniform", "fifo", "prioritized", "epochs", "recent"}}},
           {"buffer", "recent_rows", Key::Integer{&recent.rows, 1, kNoLimit}},
           {"buffer", "eviction", Key::Text{&eviction, {"oldest", "reservoir"}}},
           {"buffer", "roles", Key::Table{}},
           {"buffer", "burn_in", Key::Integer{&burn_in, 0, kNoLimit}},
           {"buffer", "alpha", Key::Real{&prioritized.alpha, 0, 100}},
           {"buffer", "beta", Key::Real{&prioritized.beta, 0, 100}},
           {"buffer", "epsilon", Key::Real{&prioritized.epsilon, 0, 100}},
           {"buffer", "window", Key::Text{&window, {"none", "n_step", "sequence", "rollout"}}},
           {"buffer", "length", Key::Integer{&length, 1, kNoLimit}},
           {"buffer", "stride", Key::Integer{&stride, 1, kNoLimit}},
           {"buffer", "gamma", Key::Real{&gamma, 0, 1}},
           {"limiter", "samples_per_insert", Key::Real{&limit.samples_per_insert, 1e-9, 1e9}},
           {"limiter", "min_size", Key::Integer{&limit.min_size, 0, kNoLimit}},
           {"limiter", "tolerance", Key::Real{&limit.tolerance, 0, 1e18}},
           {"serve", "durable", Key::Flag{&config.durable}},
           {"serve", "save_seconds", Key::Real{&config.save_seconds, 0, 1e9}},
           {"serve", "timeout_seconds", Key::Real{&config.timeout_seconds, 0.1, 1e6}}},
          text, source, overrides));
  // Rejects keys that would have no effect, and then required keys that are missing.
  const bool is_prioritized = sampler == "prioritized";
  for (const auto& [key, applies] : {std::pair{"alpha", is_prioritized},
                                     {"beta", is_prioritized},
                                     {"epsilon", is_prioritized},
                                     {"length", window != "none"},
                                     {"stride", window == "sequence"},
                                     {"burn_in", window == "sequence"},
                                     {"recent_rows", sampler == "recent"},
                                     {"gamma", window == "n_step"}}) {
    if (applies || !table["buffer"][key]) continue;
    return Invalid("buffer.", key, ": has no use with the sampler ", sampler, " and the window ",
                   window);
  }
  const bool limits = table.contains("limiter");
  for (const auto& [key, needed] : {std::pair{"buffer.capacity", true},
                                    {"buffer.length", window != "none"},
                                    {"buffer.recent_rows", sampler == "recent"},
                                    {"limiter.samples_per_insert", limits},
                                    {"limiter.min_size", limits},
                                    {"limiter.tolerance", limits}}) {
    if (needed && !table.at_path(key)) return Invalid(key, " is missing");
  }
  ASSIGN_OR_RETURN(buffer.spec, ReadFields(table["buffer"]["fields"].as_table()));
  buffer.fields_follow = true;
  buffer.seed = seed;
  if (sampler == "fifo") buffer.sampler = Fifo{};
  if (sampler == "epochs") buffer.sampler = Epochs{};
  if (sampler == "recent") buffer.sampler = recent;
  if (eviction == "reservoir") buffer.eviction = EvictionRule::kReservoir;
  ASSIGN_OR_RETURN(buffer.roles, ReadRoles(table["buffer"]["roles"].as_table()));
  if (is_prioritized) buffer.sampler = prioritized;
  if (window == "n_step") buffer.window = NStep{length, gamma};
  if (window == "sequence") buffer.window = Sequence{length, stride > 0 ? stride : length, burn_in};
  if (window == "rollout") buffer.window = Rollout{length};
  if (limits) buffer.limiter = limit;
  return config;
}

}  // namespace rollpack
