// Scores a learner's frozen policy.
#ifndef ROLLPACK_ACTORS_EVALUATION_H_
#define ROLLPACK_ACTORS_EVALUATION_H_

#include <stop_token>

#include <absl/status/status.h>

#include "actors/actor_loop.h"
#include "schema/messages.h"

namespace rollpack {

// In a session of its own, by queries, which are never trained on. A Game gets its exploitability,
// and any other environment is played. Returns OK too if the learner no longer wants the result.
absl::Status RunEvaluation(const Endpoint& endpoint, const EnvFinder& find, const Evaluate& request,
                           std::stop_token stop);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_EVALUATION_H_
