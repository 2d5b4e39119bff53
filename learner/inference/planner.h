// The interface of a way to act that runs the network several times for one action.
#ifndef ROLLPACK_LEARNER_INFERENCE_PLANNER_H_
#define ROLLPACK_LEARNER_INFERENCE_PLANNER_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "learner/compute/launcher.h"
#include "rollpack/learner/compute_stream.h"
#include "rollpack/learner/module.h"

namespace rollpack {

class Planner {
 public:
  // The blocks are on the device, and have a row for each environment.
  struct Arguments {
    Module& module;
    Launcher launcher;
    Block request;  // Has the module's input.
    Block reply;    // Has extra_fields(), among others.
    Block choices;  // float32[actions]: receives 1 for the chosen action, and 0 for the others.
    bool deterministic;
    uint64_t seed;
  };

  virtual ~Planner() = default;

  // What the planner adds to each recorded step.
  virtual Spec extra_fields() const = 0;
  // Returns work that can be captured, and that holds on to every block that it uses.
  virtual absl::StatusOr<ComputeStream::Work> Plan(const Arguments& arguments) const = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_INFERENCE_PLANNER_H_
