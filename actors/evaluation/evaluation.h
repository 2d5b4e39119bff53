// Scores a learner's frozen policy.
#ifndef ROLLPACK_ACTORS_EVALUATION_EVALUATION_H_
#define ROLLPACK_ACTORS_EVALUATION_EVALUATION_H_

#include <functional>
#include <stop_token>

#include <absl/status/status.h>

#include "actors/loop/actor_loop.h"
#include "rollpack/schema/messages.h"
#include "rollpack/service/policy_session.h"

namespace rollpack {

using Scorer =
    std::function<absl::StatusOr<Report>(PolicySession&, const EnvSource&, const Evaluate&)>;

// For a Game the result is the exact exploitability. An environment with an OwnScore gives that
// score, and any other is played for the requested episodes.
absl::StatusOr<Report> ScorePolicy(PolicySession& session, const EnvSource& source,
                                   const Evaluate& request);

// Opens a separate session and sends only queries, which are never trained on. Also returns OK if
// the learner has cancelled the evaluation or is gone.
absl::Status RunEvaluation(const Endpoint& endpoint, const EnvFinder& find, const Evaluate& request,
                           const std::stop_token& stop, const Scorer& score = ScorePolicy);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_EVALUATION_EVALUATION_H_
