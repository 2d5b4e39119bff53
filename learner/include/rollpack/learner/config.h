// A run's configuration. docs/configuration.md says what each key means.
#ifndef ROLLPACK_LEARNER_CONFIG_H_
#define ROLLPACK_LEARNER_CONFIG_H_

#include <any>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <typeindex>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/learner/user_encoder.h"

namespace rollpack {

struct Config {
  // The most steps in a batch. Steps are counted in float32, which is exact up to 2^24.
  static constexpr int64_t kMaxBatchSteps = int64_t{1} << 24;

  struct Run {
    int64_t steps = 0;   // 0 is no limit.
    double seconds = 0;  // 0 is no limit.
    int64_t seed = 0;
    double checkpoint_seconds = 60;
    int64_t keep_checkpoints = 2;
    bool trace = false;
    std::string init = {};
    double stop_at_return = -std::numeric_limits<double>::infinity();
    bool deterministic = false;
    int64_t log_steps = 0;  // 0 is a fiftieth of `steps`.

    bool stops_at_return() const { return stop_at_return > std::numeric_limits<double>::lowest(); }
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
    std::string memory = "none";
    int64_t memory_size = 64;
    bool fused = true;
    // The rest are not keys. See Model::fits_spaces, which a resumed run takes from its checkpoint.
    bool fits_spaces = true;
    // A run sets these two once it knows its environment. `layout` is EnvSpec::layout.
    std::string layout = {};
    std::shared_ptr<const UserEncoder> encoder = nullptr;

    bool is_users() const { return type.starts_with("py:"); }
    bool has_memory() const { return memory != "none"; }

    // The precision "auto" is bfloat16 on a GPU, and float32 on a CPU.
    bool UsesBfloat16(bool on_gpu) const {
      return precision == "bfloat16" || (precision == "auto" && on_gpu);
    }
    // Whether a GPU may round the factors of float32 products to TF32.
    bool AllowsTf32() const { return precision == "tf32" || precision == "auto"; }
  } model;

  struct Learner {
    std::string algorithm = "ppo";
    std::string device = "auto";
    int64_t count = 1;
    std::string collective = "auto";
    int64_t socket_threads = 1;
    int64_t threads = 0;  // 0 is every core for the fused MLP, and one for LibTorch.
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
    std::string schedule = "linear";
    double final_rate = 0;
    double max_grad_norm = 0.5;
  } learner;

  struct Eval {
    int64_t episodes = 100;
    int64_t max_steps = 100'000;
    double every_seconds = 30;
    int64_t every_steps = 0;  // 0 is never.
    bool deterministic = false;
    std::string device = "learner";
  } eval;

  int64_t total_envs() const { return actors.count * actors.envs; }

  // Returns an algorithm's own settings, in the struct that the algorithm declares. A Config holds
  // the settings of every algorithm, because saved configurations list them all.
  template <typename Settings>
  Settings& settings() {
    return std::any_cast<Settings&>(
        algorithm_settings.try_emplace(typeid(Settings), Settings()).first->second);
  }
  template <typename Settings>
  Settings settings() const {
    const auto found = algorithm_settings.find(typeid(Settings));
    return found == algorithm_settings.end() ? Settings() : std::any_cast<Settings>(found->second);
  }

  std::map<std::type_index, std::any> algorithm_settings = {};
};

// `source` names the TOML text in errors. `overrides` are KEY=VALUE.
absl::StatusOr<Config> ParseConfig(const std::string& text, const std::string& source,
                                   const std::vector<std::string>& overrides = {});

// Every key with its value, as TOML that ParseConfig reads back to the same configuration.
std::string FormatConfig(Config config);

// Fails, naming the key, if the model, the algorithm or the environment differs.
absl::Status CheckResumable(Config saved, Config now);

// Describes each key whose value differs, as "KEY was A and is now B".
std::vector<std::string> ChangedKeys(Config saved, Config now);

// The keys that have no effect with this configuration's algorithm and model.
std::vector<std::string> UnusedKeys(Config config);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CONFIG_H_
