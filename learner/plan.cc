#include "learner/plan.h"

#include <algorithm>
#include <array>

#include "schema/status.h"

namespace rollpack {

// Each is in the file of its name.
absl::StatusOr<Plan> PlanDqn(const Config& config, const EnvSpec& env);
absl::StatusOr<Plan> PlanPpo(const Config& config, const EnvSpec& env);
absl::StatusOr<Plan> PlanRegret(const Config& config, const EnvSpec& env);

absl::StatusOr<Plan> Plan::For(const Config& config, const EnvSpec& env) {
  constexpr std::array kAlgorithms = {std::pair{"dqn", &PlanDqn}, std::pair{"ppo", &PlanPpo},
                                      std::pair{"regret", &PlanRegret}};
  for (const auto& [name, plan] : kAlgorithms) {
    if (config.learner.algorithm == name) return plan(config, env);
  }
  return Invalid("learner.algorithm: unknown value ", Quote(config.learner.algorithm));
}

size_t Plan::policy() const {
  return std::ranges::find(models, kPolicy, &Model::name) - models.begin();
}

}  // namespace rollpack
