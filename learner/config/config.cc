#include "rollpack/learner/config.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "rollpack/learner/algorithm_spec.h"
#include "rollpack/schema/keys.h"
#include "rollpack/schema/messages.h"
#include "rollpack/schema/settings.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/server_options.h"

namespace rollpack {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

using Flag = Key::Flag;
using Integer = Key::Integer;
using Real = Key::Real;
using Sizes = Key::Sizes;
using Text = Key::Text;

std::vector<std::string> AlgorithmNames() {
  std::vector<std::string> names;
  for (const AlgorithmDefinition& algorithm : AllAlgorithms()) names.push_back(algorithm.name);
  return names;
}

// Lists every key, in the order in which FormatConfig writes them.
std::vector<Key> KeysOf(Config& config) {
  constexpr bool kFixedOnResume = true;
  auto& [run, env, actors, model, learner, eval, algorithm_settings] = config;
  std::vector<Key> keys = {
      {"run", "steps", Integer{&run.steps, 1, kNoLimit}},
      {"run", "seconds", Real{&run.seconds, 1e-3, 1e9}},
      {"run", "seed", Integer{&run.seed, 0, kNoLimit}},
      {"run", "checkpoint_seconds", Real{&run.checkpoint_seconds, 1e-3, 1e9}},
      {"run", "keep_checkpoints", Integer{&run.keep_checkpoints, 1, kNoLimit}},
      {"run", "trace", Flag{&run.trace}},
      {"run", "init", Text{&run.init, {}}},
      {"run", "stop_at_return", Real{&run.stop_at_return, -1e300, 1e300}},
      {"run", "deterministic", Flag{&run.deterministic}},
      {"run", "log_steps", Integer{&run.log_steps, 1, kNoLimit}},
      {"env", "name", Text{&env.name, {}}},
      {"env", "kwargs", Key::Table{}},
      {"env", "wrappers", Key::List{}},
      {"env", "ignore", Key::List{}},
      {"actors", "count", Integer{&actors.count, 1, kMaxPeers}},
      {"actors", "envs", Integer{&actors.envs, 1, kMaxActorEnvs}},
      {"actors", "timeout_seconds", Real{&actors.timeout_seconds, 0.1, 1e6}},
      {"model", "type", Text{&model.type, {}}, kFixedOnResume},
      {"model", "hidden", Sizes{&model.hidden}, kFixedOnResume},
      {"model", "activation", Text{&model.activation, {"tanh", "relu"}}, kFixedOnResume},
      {"model", "memory", Text{&model.memory, {"none", "lstm", "gru"}}, kFixedOnResume},
      {"model", "memory_size", Integer{&model.memory_size, 1, 1 << 13}, kFixedOnResume},
      {"model", "fused", Flag{&model.fused}},
      {"model", "precision",
       Text{&model.precision, {"float32", "tf32", "bfloat16", "bf16", "auto"}}},
      {"learner", "algorithm", Text{&learner.algorithm, AlgorithmNames()}, kFixedOnResume},
      {"learner", "device", Text{&learner.device, {}}},
      {"learner", "count", Integer{&learner.count, 1, 1024}},
      {"learner", "collective", Text{&learner.collective, {"auto", "gloo", "nccl"}}},
      {"learner", "socket_threads", Integer{&learner.socket_threads, 1, kMaxSocketThreads}},
      {"learner", "threads", Integer{&learner.threads, 0, 1024}},
      {"learner", "gather_threads", Integer{&learner.gather_threads, 0, 256}},
      {"learner", "max_gpu_gb", Real{&learner.max_gpu_gb, 1e-3, 1e6}},
      {"learner", "batch_size", Integer{&learner.batch_size, 1, Config::kMaxBatchSteps}},
      {"learner", "accumulate", Integer{&learner.accumulate, 1, 1024}},
      {"learner", "epochs", Integer{&learner.epochs, 1, 10'000}},
      {"learner", "rollout", Integer{&learner.rollout, 1, 4096}},
      {"learner", "max_lag", Integer{&learner.max_lag, 1, 1'000'000}},
      {"learner", "gamma", Real{&learner.gamma, 0, 1}},
      {"learner", "learning_rate", Real{&learner.learning_rate, 0, 1e3}},
      {"learner", "anneal", Flag{&learner.anneal}},
      {"learner", "schedule", Text{&learner.schedule, {"linear", "cosine"}}},
      {"learner", "final_rate", Real{&learner.final_rate, 0, 1}},
      {"learner", "max_grad_norm", Real{&learner.max_grad_norm, 1e-9, 1e30}},
  };
  for (const AlgorithmDefinition& algorithm : AllAlgorithms()) {
    std::ranges::move(algorithm.keys(config), std::back_inserter(keys));
  }
  keys.insert(keys.end(), {
                              {"eval", "episodes", Integer{&eval.episodes, 0, 1'000'000}},
                              {"eval", "max_steps", Integer{&eval.max_steps, 1, 1'000'000'000'000}},
                              {"eval", "every_seconds", Real{&eval.every_seconds, 0, 1e9}},
                              {"eval", "every_steps", Integer{&eval.every_steps, 0, kNoLimit}},
                              {"eval", "deterministic", Flag{&eval.deterministic}},
                              {"eval", "device", Text{&eval.device, {}}},
                          });
  return keys;
}

absl::Status CheckModelType(const std::string& type) {
  const std::vector<std::string> known = {"mlp", "nature", "impala"};
  const bool names_factory = type.starts_with("py:") && std::ranges::count(type, ':') == 2;
  if (names_factory || std::ranges::count(known, type) > 0) return absl::OkStatus();
  return Invalid("model.type: unknown value ", Quote(type), "; ", Suggest(type, known),
                 " (your own network is py:MODULE:FACTORY)");
}

absl::Status CheckKeysAgree(const Config& config) {
  RETURN_IF_ERROR(CheckModelType(config.model.type));
  if (config.run.stops_at_return() && config.eval.episodes == 0)
    return Invalid("run.stop_at_return: needs evaluations, but eval.episodes is 0");
  if (config.run.stops_at_return() && config.run.deterministic && config.eval.every_steps == 0)
    return Invalid("run.stop_at_return: with run.deterministic, it needs eval.every_steps");
  const Config::Learner& learner = config.learner;
  if (config.run.deterministic && learner.socket_threads > 1)
    return Invalid("learner.socket_threads: run.deterministic needs 1, got ",
                   learner.socket_threads);
  const AlgorithmDefinition& algorithm = FindAlgorithm(learner.algorithm);
  if (config.model.has_memory() && !algorithm.allows_memory)
    return Invalid("model.memory: ", algorithm.name, " has no memory; use ppo or dqn");
  if (algorithm.check != nullptr) RETURN_IF_ERROR(algorithm.check(config));
  if (learner.accumulate > learner.batch_size) {
    return Invalid("learner.accumulate: cannot cut ", learner.batch_size, " steps into ",
                   learner.accumulate, " pieces");
  }
  return absl::OkStatus();
}

absl::Status CheckUnchanged(const std::string& key, const std::string& saved,
                            const std::string& now) {
  if (saved == now) return absl::OkStatus();
  return Invalid(key, " was ", Printable(saved), " and is now ", Printable(now));
}

std::string OneLine(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return absl::StrCat("{ ", text, " }");
}

}  // namespace

absl::StatusOr<Config> ParseConfig(const std::string& text, const std::string& source,
                                   const std::vector<std::string>& overrides) {
  Config config;
  ASSIGN_OR_RETURN(toml::table table, ReadConfig(KeysOf(config), text, source, overrides));
  toml::table* const env = table["env"].as_table();
  if (env == nullptr || config.env.name.empty()) {
    return Invalid("env.name is missing; add name = \"cartpole\", or another, under [env]");
  }
  // Normalizes the [env] table, because a resumed run compares the table as text.
  if (toml::table* kwargs = (*env)["kwargs"].as_table()) {
    kwargs->is_inline(false);
    if (kwargs->empty()) env->erase("kwargs");
  }
  for (const char* list : {"wrappers", "ignore"}) {
    if (const toml::array* all = (*env)[list].as_array(); all != nullptr && all->empty())
      env->erase(list);
  }
  env->is_inline(false);
  config.env.toml = FormatToml(*env);
  if (config.model.precision == "bf16") config.model.precision = "bfloat16";
  for (const std::string& key : FindAlgorithm(config.learner.algorithm).flags_for_memory) {
    if (config.model.has_memory() && !table.at_path(key))
      RETURN_IF_ERROR(ReadKeys(KeysOf(config), toml::value(true), key));
  }
  RETURN_IF_ERROR(CheckKeysAgree(config));
  return config;
}

std::string FormatConfig(Config config) {
  std::string text = FormatToml(toml::table{{"env", toml::parse(config.env.toml)}}) + "\n";
  std::string section;
  for (const Key& key : KeysOf(config)) {
    const std::string value = key.Write();
    if (key.section == "env" || value.empty()) continue;
    if (key.section != section) absl::StrAppend(&text, "\n[", section = key.section, "]\n");
    absl::StrAppend(&text, key.name, " = ", value, "\n");
  }
  return text;
}

absl::Status CheckResumable(Config saved, Config now) {
  RETURN_IF_ERROR(CheckUnchanged("env.name", saved.env.name, now.env.name));
  RETURN_IF_ERROR(CheckUnchanged("[env]", OneLine(saved.env.toml), OneLine(now.env.toml)));
  const std::vector<Key> before = KeysOf(saved);
  const std::vector<Key> after = KeysOf(now);
  for (size_t i = 0; i < before.size(); ++i) {
    if (!before[i].fixed_on_resume) continue;
    RETURN_IF_ERROR(CheckUnchanged(before[i].path(), before[i].Write(), after[i].Write()));
  }
  return absl::OkStatus();
}

std::vector<std::string> ChangedKeys(Config saved, Config now) {
  const std::vector<Key> before = KeysOf(saved);
  const std::vector<Key> after = KeysOf(now);
  const auto text = [](const Key& key) { return key.Write().empty() ? "not set" : key.Write(); };
  std::vector<std::string> changes;
  for (size_t i = 0; i < before.size(); ++i) {
    const absl::Status same = CheckUnchanged(before[i].path(), text(before[i]), text(after[i]));
    if (!same.ok()) changes.push_back(MessageOf(same));
  }
  return changes;
}

std::vector<std::string> UnusedKeys(Config config) {
  const AlgorithmDefinition& chosen = FindAlgorithm(config.learner.algorithm);
  std::vector<std::string> unused = chosen.unused_keys;
  if (!config.model.has_memory())
    unused.insert(unused.end(), {"model.memory_size", "dqn.sequence", "dqn.burn_in"});
  for (const AlgorithmDefinition& other : AllAlgorithms()) {
    if (&other == &chosen) continue;
    for (const Key& key : other.keys(config)) unused.push_back(key.path());
  }
  return unused;
}

}  // namespace rollpack
