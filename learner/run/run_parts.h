// References to the objects that the trainer and its helpers use. The objects outlive those users.
#ifndef ROLLPACK_LEARNER_RUN_RUN_PARTS_H_
#define ROLLPACK_LEARNER_RUN_RUN_PARTS_H_

#include <functional>
#include <string>
#include <vector>

#include "learner/checkpoint/run_folder.h"
#include "learner/metrics/timeline.h"
#include "learner/training/learner.h"
#include "rollpack/learner/algorithm_spec.h"
#include "rollpack/service/server.h"

namespace rollpack {

struct RunParts {
  const Config& config;
  const EnvSpec& env;
  const AlgorithmSpec& algorithm;
  const RunFolder& folder;
  Server& server;
  ReplayBuffer& buffer;
  Learner& learner;
  Timeline& timeline;
  std::function<void(const std::string&)> notify;  // Shows a line to the user, and logs it.
  RankGroup& ranks;
  std::function<absl::Status()> interruption;      // As in RunOptions.
  const std::vector<std::string>& rank_addresses;  // Empty unless actors are spread over the ranks.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_RUN_PARTS_H_
