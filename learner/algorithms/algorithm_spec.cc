#include "rollpack/learner/algorithm_spec.h"

#include <algorithm>
#include <utility>

#include "learner/network/image_layers.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::StatusOr<AlgorithmSpec> AlgorithmSpec::For(const Config& config, const EnvSpec& env) {
  if (config.model.has_memory() && env.observation.Find(fields::kPlayer))
    return Invalid("model.memory: the two players of this game would share one memory");
  const AlgorithmDefinition& algorithm = FindAlgorithm(config.learner.algorithm);
  // The keys were checked before it was known how many agents each environment has.
  if (algorithm.check != nullptr) RETURN_IF_ERROR(algorithm.check(config));
  return algorithm.specify(config, env);
}

size_t AlgorithmSpec::policy() const {
  return std::ranges::find(models, kPolicy, &Model::name) - models.begin();
}

Config::Model CriticModel(const Config& config, const EnvSpec& env) {
  Config::Model model = config.model;
  model.memory = "none";
  const Field& input = CriticInput(env);
  if (input != PolicyInput(env) && (model.is_users() || !HasImage(input, model)))
    model.type = "mlp";
  return model;
}

absl::Status RecordStates(std::span<const char* const> names, AlgorithmSpec& spec) {
  const int64_t size = spec.models[0].state_size();
  if (size == 0) return absl::OkStatus();
  std::vector<Field> row = spec.replay.spec.fields();
  for (const char* name : names) row.push_back({name, {size}});
  ASSIGN_OR_RETURN(spec.replay.spec, Spec::Create(std::move(row)));
  return absl::OkStatus();
}

}  // namespace rollpack
