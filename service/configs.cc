#include "service/configs.h"

#include <limits>
#include <utility>

#include "schema/keys.h"
#include "schema/messages.h"
#include "schema/status.h"

namespace rollpack {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

absl::StatusOr<Spec> ReadFields(const toml::table* tables) {
  if (tables == nullptr || tables->empty()) return Spec();
  std::vector<Field> fields;
  for (const auto& [name, table] : *tables) {
    Field& field = fields.emplace_back(Field{std::string(name)});
    std::string dtype = "float32";
    const std::string path = "buffer.fields." + Printable(field.name);
    RETURN_IF_ERROR(ReadKeys({{path, "shape", Key::Sizes{&field.shape, kLargest}},
                              {path, "dtype", Key::Text{&dtype}},
                              {path, "bits", Key::Flag{&field.bits}},
                              {path, "stack", Key::Integer{&field.stack, 0, kLargest}}},
                             table, path));
    const absl::StatusOr<DType> parsed = ParseDType(dtype);
    RETURN_IF_ERROR(About(path, parsed.status()));
    field.dtype = *parsed;
  }
  return Spec::Create(std::move(fields));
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
                               {"run", "seed", Key::Integer{&seed, 0, kLargest}}},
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
  RateLimit limit;
  ASSIGN_OR_RETURN(
      const toml::table table,
      ReadConfig(
          {{"buffer", "capacity", Key::Integer{&buffer.capacity, 1, kLargest}},
           {"buffer", "fields", Key::Table{}},
           {"buffer", "seed", Key::Integer{&seed, 0, kLargest}},
           {"buffer", "gather_threads", Key::Integer{&buffer.gather_threads, 0, 256}},
           {"buffer", "sampler", Key::Text{&sampler, {"uniform", "fifo", "prioritized"}}},
           {"buffer", "alpha", Key::Real{&prioritized.alpha, 0, 100}},
           {"buffer", "beta", Key::Real{&prioritized.beta, 0, 100}},
           {"buffer", "epsilon", Key::Real{&prioritized.epsilon, 0, 100}},
           {"buffer", "window", Key::Text{&window, {"none", "n_step", "sequence", "rollout"}}},
           {"buffer", "length", Key::Integer{&length, 1, kLargest}},
           {"buffer", "stride", Key::Integer{&stride, 1, kLargest}},
           {"buffer", "gamma", Key::Real{&gamma, 0, 1}},
           {"limiter", "samples_per_insert", Key::Real{&limit.samples_per_insert, 1e-9, 1e9}},
           {"limiter", "min_size", Key::Integer{&limit.min_size, 0, kLargest}},
           {"limiter", "tolerance", Key::Real{&limit.tolerance, 0, 1e18}},
           {"serve", "save_seconds", Key::Real{&config.save_seconds, 0, 1e9}},
           {"serve", "timeout_seconds", Key::Real{&config.timeout_seconds, 0.1, 1e6}}},
          text, source, overrides));
  // A key that would be ignored is a mistake, and so is one that is needed and missing.
  const bool is_prioritized = sampler == "prioritized";
  for (const auto& [key, applies] : {std::pair{"alpha", is_prioritized},
                                     {"beta", is_prioritized},
                                     {"epsilon", is_prioritized},
                                     {"length", window != "none"},
                                     {"stride", window == "sequence"},
                                     {"gamma", window == "n_step"}}) {
    if (applies || !table["buffer"][key]) continue;
    return Invalid("buffer.", key, ": has no use with the sampler ", sampler, " and the window ",
                   window);
  }
  const bool limits = table.contains("limiter");
  for (const auto& [key, needed] : {std::pair{"buffer.capacity", true},
                                    {"buffer.length", window != "none"},
                                    {"limiter.samples_per_insert", limits},
                                    {"limiter.min_size", limits},
                                    {"limiter.tolerance", limits}}) {
    if (needed && !table.at_path(key)) return Invalid(key, " is missing");
  }
  ASSIGN_OR_RETURN(buffer.spec, ReadFields(table["buffer"]["fields"].as_table()));
  buffer.fields_follow = true;
  buffer.seed = seed;
  if (sampler == "fifo") buffer.sampler = Fifo{};
  if (is_prioritized) buffer.sampler = prioritized;
  if (window == "n_step") buffer.window = NStep{length, gamma};
  if (window == "sequence") buffer.window = Sequence{length, stride > 0 ? stride : length};
  if (window == "rollout") buffer.window = Rollout{length};
  if (limits) buffer.limiter = limit;
  return config;
}

}  // namespace rollpack
