// What an algorithm asks of a run.
#ifndef ROLLPACK_LEARNER_ALGORITHM_SPEC_H_
#define ROLLPACK_LEARNER_ALGORITHM_SPEC_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"
#include "rollpack/learner/config.h"
#include "rollpack/learner/model.h"
#include "rollpack/replay/sampler_traits.h"
#include "rollpack/schema/keys.h"

namespace rollpack {

// A change to one key that would make a run faster.
struct TuningAdvice {
  const char* key = "learner.batch_size";
  const char* change = "raise";
  bool changes_learning = true;
};

// An algorithm's needs, for one configuration and one environment.
struct AlgorithmSpec {
  // The name of the model that is evaluated and saved as the policy.
  static constexpr const char* kPolicy = "policy";

  // The spec of the algorithm that `config` names. Fails if it does not suit the environment.
  static absl::StatusOr<AlgorithmSpec> For(const Config& config, const EnvSpec& env);

  // The buffer's capacity, fields, sampler, window and limiter. The fields include policy_version.
  ReplayOptions replay = {};
  int64_t windows = 0;  // In a batch.

  // The first model acts. The models that the optimizer trains come before any that it does not.
  std::vector<Model> models = {};
  // The probability of taking a random legal action: one for all environments, or one for each.
  std::vector<float> exploration = {};
  bool starts_at_random = false;  // Whether continuous actions are uniform until the first update.

  int64_t passes = 1;  // Over each batch.
  int64_t updates_per_pass = 1;
  std::vector<std::string> terms = {};        // The names of the losses and metrics of an update.
  std::vector<std::string> batch_terms = {};  // The names of the metrics of a whole batch.
  // A batch gets no more passes once the mean of this term over a pass exceeds the limit.
  struct PassLimit {
    size_t term;
    double limit;
  };
  std::optional<PassLimit> pass_limit = std::nullopt;

  TuningAdvice if_training_is_slowest = {};
  TuningAdvice if_inference_is_slowest = {"actors.envs"};
  // Reads the keys that a saved buffer was made with from its options, so that a resumed run can
  // name the one that has changed. May be null.
  std::vector<std::pair<const char*, double>> (*buffer_keys)(const ReplayOptions&) = nullptr;

  // Replay is saved with the checkpoints. A queue's rows would be too old by the time of a resume.
  bool saves_buffer() const { return !DeliversOnce(replay.sampler); }
  size_t policy() const;  // The position of kPolicy in `models`.
};

class Algorithm;
class Planner;
struct Workspace;

struct AlgorithmDefinition {
  const char* name;  // As learner.algorithm gives it.
  // Its own keys, bound to its struct in Config::settings.
  std::vector<Key> (*keys)(Config&);
  // Checks its keys against the others, if this algorithm is the one chosen. May be null.
  absl::Status (*check)(const Config&);
  absl::StatusOr<AlgorithmSpec> (*specify)(const Config&, const EnvSpec&);
  // Call inside the ComputeStream's Run.
  absl::StatusOr<std::unique_ptr<Algorithm>> (*create)(const Workspace&);
  std::vector<std::string> unused_keys = {};  // The keys of [learner] that it does not read.
  bool allows_memory = false;
  std::vector<std::string> flags_for_memory = {};  // With memory, these keys default to true.
  // Null unless the algorithm chooses an action with several passes of its network.
  std::shared_ptr<const Planner> (*create_planner)(const Config&, const EnvSpec&) = nullptr;
};

// Those that registry.cc lists.
std::span<const AlgorithmDefinition> AllAlgorithms();
// `name` is that of one of them, as ParseConfig has checked.
const AlgorithmDefinition& FindAlgorithm(const std::string& name);

// The field that the policy reads, and the field that a critic reads.
inline const Field& PolicyInput(const EnvSpec& env) {
  return env.observation[env.observation.Find(fields::kObs).value()];
}
inline const Field& CriticInput(const EnvSpec& env) {
  const std::optional<size_t> own = env.observation.Find(fields::kValueObs);
  return own ? env.observation[*own] : PolicyInput(env);
}

// The [model] of a critic that has a network of its own. That network has no memory, and it is an
// mlp if it reads a `value_obs` that the policy's kind of network is not made for.
Config::Model CriticModel(const Config& config, const EnvSpec& env);

// What a policy with memory adds to each recorded step: its state before the step, and after.
inline constexpr const char* kState = "state";
inline constexpr const char* kNextState = "next_state";
// Adds these of the two to the fields of `spec.replay`, if the first model has memory.
absl::Status RecordStates(std::span<const char* const> names, AlgorithmSpec& spec);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHM_SPEC_H_
