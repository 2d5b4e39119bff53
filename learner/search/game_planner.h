// Chooses the moves of a built-in board game by tree search on the device.
#ifndef ROLLPACK_LEARNER_SEARCH_GAME_PLANNER_H_
#define ROLLPACK_LEARNER_SEARCH_GAME_PLANNER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "learner/inference/planner.h"
#include "rollpack/env_spec.h"

namespace rollpack {

// What the search adds to each recorded step: SearchResults::action_weights and values.
inline constexpr const char* kActionWeights = "action_weights";
inline constexpr const char* kSearchValue = "search_value";

struct GameSearchOptions {
  int32_t simulations;
  int32_t considered;
  float value_scale;
  float gamma;
};

std::vector<std::string> BoardGameNames();

// Null unless `name` is that of a board game, and `env` is that game's spec. The module's outputs
// must be a logit for each action, and then the value before its tanh.
std::shared_ptr<const Planner> CreateGamePlanner(const std::string& name, const EnvSpec& env,
                                                 const GameSearchOptions& options);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_SEARCH_GAME_PLANNER_H_
