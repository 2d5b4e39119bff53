// What the trainer and its helpers work with. All of it outlives them.
#ifndef ROLLPACK_LEARNER_RUN_PARTS_H_
#define ROLLPACK_LEARNER_RUN_PARTS_H_

#include "learner/learner.h"
#include "learner/plan.h"
#include "learner/run_folder.h"
#include "learner/timeline.h"
#include "service/server.h"

namespace rollpack {

struct RunParts {
  const Config& config;
  const EnvSpec& env;
  const Plan& plan;
  const RunFolder& folder;
  Server& server;
  ReplayBuffer& buffer;
  Learner& learner;
  Timeline& timeline;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_PARTS_H_
