// A run's configuration. docs/configuration.md says what each key means.
#ifndef ROLLPACK_LEARNER_CONFIG_H_
#define ROLLPACK_LEARNER_CONFIG_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace rollpack {

struct Config {
  struct Run {
    int64_t steps = 0;   // 0 is no limit.
    double seconds = 0;  // Likewise.
    int64_t seed = 0;
    double checkpoint_seconds = 60;
    int64_t keep_checkpoints = 2;
    bool trace = false;
  } run;

  struct Env {
    std::string name;
    std::string toml;  // The whole [env] table, which only actors read.
  } env;

  struct Actors {
    int64_t count = 1;
    int64_t envs = 64;
    double timeout_seconds = 30;
  } actors;

  struct Model {
    std::vector<int64_t> hidden = {64, 64};
    std::string activation = "tanh";
    std::string type = "mlp";
    std::string precision = "float32";
  } model;

  struct Learner {
    std::string algorithm = "ppo";
    std::string device = "auto";
    int64_t threads = 1;
    int64_t gather_threads = 0;
    double max_gpu_gb = 0;  // 0 is no limit.
    int64_t batch_size = 256;
    int64_t accumulate = 1;
    int64_t epochs = 4;
    int64_t rollout = 32;
    int64_t max_lag = 4;
    double gamma = 0.99;
    double learning_rate = 1e-3;
    bool anneal = true;
    double final_rate = 0;
    double max_grad_norm = 0.5;
  } learner;

  struct Ppo {
    double clip = 0.2;
    double lambda = 0.95;
    double entropy_weight = 0.01;
    double value_weight = 0.5;
    bool normalize_obs = false;
    bool normalize_rewards = false;
  } ppo;

  struct Dqn {
    int64_t capacity = 100'000;
    int64_t min_size = 1000;
    double samples_per_insert = 8;
    int64_t n_step = 3;
    double alpha = 0.6;
    double beta = 0.4;
    double epsilon = 0.4;
    double epsilon_spread = 7;
    int64_t target_batches = 250;
  } dqn;

  struct Regret {
    double epsilon = 0.25;
    double entropy_start = 0.5;
    double entropy_end = 0.1;
    double floor = -6;
    double critic_rate = 1.5;
    double average_rate = 0.002;
  } regret;

  struct Eval {
    int64_t episodes = 100;
    int64_t max_steps = 100'000;
    double every_seconds = 30;
    std::string device = "learner";
  } eval;

  int64_t total_envs() const { return actors.count * actors.envs; }
  // PPO's batch holds one rollout for each environment, and at least one gradient update's steps.
  int64_t rollouts() const;
};

// `source` names the TOML text in errors. `overrides` are KEY=VALUE.
absl::StatusOr<Config> ParseConfig(const std::string& text, const std::string& source,
                                   const std::vector<std::string>& overrides = {});

// Every key with its value, as TOML that ParseConfig reads back to the same configuration.
std::string FormatConfig(Config config);

// Fails, naming the key, if the model, the algorithm or the environment differs.
absl::Status CheckResumable(Config saved, Config now);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CONFIG_H_
