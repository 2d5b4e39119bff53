#include "learner/config.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "schema/keys.h"
#include "schema/messages.h"
#include "schema/status.h"
#include "service/server_options.h"

namespace rollpack {
namespace {

constexpr int64_t kMaxBatchSteps = int64_t{1} << 24;  // float32 counts exactly up to here.
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

using Flag = Key::Flag;
using Integer = Key::Integer;
using Real = Key::Real;
using Sizes = Key::Sizes;
using Text = Key::Text;

std::vector<Key> KeysOf(Config& config) {
  auto& [run, env, actors, model, learner, ppo, dqn, regret, eval] = config;
  return {
      {"run", "steps", Integer{&run.steps, 1, kLargest}},
      {"run", "seconds", Real{&run.seconds, 1e-3, 1e9}},
      {"run", "seed", Integer{&run.seed, 0, kLargest}},
      {"run", "checkpoint_seconds", Real{&run.checkpoint_seconds, 1e-3, 1e9}},
      {"run", "keep_checkpoints", Integer{&run.keep_checkpoints, 1, kLargest}},
      {"run", "trace", Flag{&run.trace}},
      {"env", "name", Text{&env.name, {}}},
      {"env", "kwargs", Key::Table{}},
      {"actors", "count", Integer{&actors.count, 1, kMaxPeers}},
      {"actors", "envs", Integer{&actors.envs, 1, kMaxActorEnvs}},
      {"actors", "timeout_seconds", Real{&actors.timeout_seconds, 0.1, 1e6}},
      {"model", "type", Text{&model.type, {"mlp", "nature", "impala"}}},
      {"model", "hidden", Sizes{&model.hidden}},
      {"model", "activation", Text{&model.activation, {"tanh", "relu"}}},
      {"model", "precision", Text{&model.precision, {"float32", "bfloat16", "bf16"}}},
      {"learner", "algorithm", Text{&learner.algorithm, {"ppo", "dqn", "regret"}}},
      {"learner", "device", Text{&learner.device, {}}},
      {"learner", "threads", Integer{&learner.threads, 1, 1024}},
      {"learner", "gather_threads", Integer{&learner.gather_threads, 0, 256}},
      {"learner", "max_gpu_gb", Real{&learner.max_gpu_gb, 1e-3, 1e6}},
      {"learner", "batch_size", Integer{&learner.batch_size, 1, kMaxBatchSteps}},
      {"learner", "accumulate", Integer{&learner.accumulate, 1, 1024}},
      {"learner", "epochs", Integer{&learner.epochs, 1, 10'000}},
      {"learner", "rollout", Integer{&learner.rollout, 1, 4096}},
      {"learner", "max_lag", Integer{&learner.max_lag, 1, 1'000'000}},
      {"learner", "gamma", Real{&learner.gamma, 0, 1}},
      {"learner", "learning_rate", Real{&learner.learning_rate, 0, 1e3}},
      {"learner", "anneal", Flag{&learner.anneal}},
      {"learner", "final_rate", Real{&learner.final_rate, 0, 1}},
      {"learner", "max_grad_norm", Real{&learner.max_grad_norm, 1e-9, 1e30}},
      {"ppo", "clip", Real{&ppo.clip, 1e-6, 1e3}},
      {"ppo", "lambda", Real{&ppo.lambda, 0, 1}},
      {"ppo", "entropy_weight", Real{&ppo.entropy_weight, 0, 1e3}},
      {"ppo", "value_weight", Real{&ppo.value_weight, 0, 1e3}},
      {"ppo", "normalize_obs", Flag{&ppo.normalize_obs}},
      {"ppo", "normalize_rewards", Flag{&ppo.normalize_rewards}},
      {"dqn", "capacity", Integer{&dqn.capacity, 1, kLargest}},
      {"dqn", "min_size", Integer{&dqn.min_size, 1, kLargest}},
      {"dqn", "samples_per_insert", Real{&dqn.samples_per_insert, 1e-3, 1e6}},
      {"dqn", "n_step", Integer{&dqn.n_step, 1, 1000}},
      {"dqn", "alpha", Real{&dqn.alpha, 0, 10}},
      {"dqn", "beta", Real{&dqn.beta, 0, 10}},
      {"dqn", "epsilon", Real{&dqn.epsilon, 0, 1}},
      {"dqn", "epsilon_spread", Real{&dqn.epsilon_spread, 0, 100}},
      {"dqn", "target_batches", Integer{&dqn.target_batches, 1, kLargest}},
      {"regret", "epsilon", Real{&regret.epsilon, 0, 1}},
      {"regret", "entropy_start", Real{&regret.entropy_start, 1e-9, 1e3}},
      {"regret", "entropy_end", Real{&regret.entropy_end, 1e-9, 1e3}},
      {"regret", "floor", Real{&regret.floor, -100, 0}},
      {"regret", "critic_rate", Real{&regret.critic_rate, 1e-6, 1e6}},
      {"regret", "average_rate", Real{&regret.average_rate, 1e-9, 1}},
      {"eval", "episodes", Integer{&eval.episodes, 0, 1'000'000}},
      {"eval", "max_steps", Integer{&eval.max_steps, 1, 1'000'000'000'000}},
      {"eval", "every_seconds", Real{&eval.every_seconds, 0, 1e9}},
      {"eval", "device", Text{&eval.device, {}}},
  };
}

absl::Status CheckTogether(const Config& config) {
  const Config::Learner& learner = config.learner;
  if (const int64_t steps = config.rollouts() * learner.rollout;
      learner.algorithm == "ppo" && steps > kMaxBatchSteps) {
    return Invalid("actors.count x actors.envs x learner.rollout is ", steps,
                   " steps a batch; the limit is ", kMaxBatchSteps);
  }
  if (learner.accumulate > learner.batch_size) {
    return Invalid("learner.accumulate: cannot cut ", learner.batch_size, " steps into ",
                   learner.accumulate, " pieces");
  }
  // Rows that wait for their n steps take room, and cannot be sampled.
  if (const int64_t waiting = config.total_envs() * config.dqn.n_step;
      learner.algorithm == "dqn" && config.dqn.capacity - waiting < config.dqn.min_size) {
    return Invalid("dqn.capacity: got ", config.dqn.capacity, ", but it must hold dqn.min_size (",
                   config.dqn.min_size, ") and n_step rows for each environment (", waiting, ")");
  }
  return absl::OkStatus();
}

absl::Status Changed(const std::string& key, const std::string& saved, const std::string& now) {
  if (saved == now) return absl::OkStatus();
  return Invalid(key, " was ", Printable(saved), " and is now ", Printable(now));
}

std::string OneLine(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return absl::StrCat("{ ", text, " }");
}

}  // namespace

int64_t Config::rollouts() const {
  return std::max(total_envs(), (learner.batch_size + learner.rollout - 1) / learner.rollout);
}

absl::StatusOr<Config> ParseConfig(const std::string& text, const std::string& source,
                                   const std::vector<std::string>& overrides) {
  Config config;
  ASSIGN_OR_RETURN(toml::table table, ReadConfig(KeysOf(config), text, source, overrides));
  toml::table* const env = table["env"].as_table();
  if (env == nullptr || config.env.name.empty()) {
    return Invalid("env.name is missing; add name = \"cartpole\", or another, under [env]");
  }
  // One spelling for one meaning, as a resumed run compares this text.
  if (toml::table* kwargs = (*env)["kwargs"].as_table()) {
    kwargs->is_inline(false);
    if (kwargs->empty()) env->erase("kwargs");
  }
  env->is_inline(false);
  config.env.toml = FormatToml(*env);
  if (config.model.precision == "bf16") config.model.precision = "bfloat16";
  RETURN_IF_ERROR(CheckTogether(config));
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
  RETURN_IF_ERROR(Changed("env.name", saved.env.name, now.env.name));
  RETURN_IF_ERROR(Changed("[env]", OneLine(saved.env.toml), OneLine(now.env.toml)));
  const std::set<std::string> fixed = {"learner.algorithm", "model.type",
                                       "model.hidden",      "model.activation",
                                       "ppo.normalize_obs", "ppo.normalize_rewards"};
  const std::vector<Key> before = KeysOf(saved);
  const std::vector<Key> after = KeysOf(now);
  for (size_t i = 0; i < before.size(); ++i) {
    if (!fixed.contains(before[i].path())) continue;
    RETURN_IF_ERROR(Changed(before[i].path(), before[i].Write(), after[i].Write()));
  }
  return absl::OkStatus();
}

}  // namespace rollpack
