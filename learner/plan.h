// What an algorithm asks of a run, apart from any framework.
#ifndef ROLLPACK_LEARNER_PLAN_H_
#define ROLLPACK_LEARNER_PLAN_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/config.h"
#include "learner/model.h"
#include "rollpack/env_spec.h"
#include "rollpack/replay_options.h"

namespace rollpack {

class Algorithm;
struct Workspace;

struct Plan {
  // The name of the model that is evaluated and shipped.
  static constexpr const char* kPolicy = "policy";

  // The plan of the algorithm that `config` names. Fails if it does not suit the environment.
  static absl::StatusOr<Plan> For(const Config& config, const EnvSpec& env);

  // The buffer's capacity, fields, sampler, window and limiter. Its fields include policy_version.
  ReplayOptions replay = {};
  int64_t windows = 0;  // In a batch.
  // The first one acts. Those that Adam trains come before any that it does not.
  std::vector<Model> models = {};
  // How often the behaviour picks any legal action: for every environment, or for each in turn.
  std::vector<float> exploration = {};

  int64_t passes = 1;  // Over a batch.
  int64_t updates_per_pass = 1;
  std::vector<std::string> terms = {};  // What an update reports.
  std::function<std::unique_ptr<Algorithm>(const Workspace&)> create = nullptr;

  bool is_queue() const { return std::holds_alternative<Fifo>(replay.sampler); }
  size_t policy() const;  // Its position in `models`.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_PLAN_H_
