// For an environment whose returns in self-play say nothing about a policy's strength.
#ifndef ROLLPACK_ACTORS_EVALUATION_OWN_SCORE_H_
#define ROLLPACK_ACTORS_EVALUATION_OWN_SCORE_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "actors/evaluation/players.h"
#include "rollpack/schema/messages.h"

namespace rollpack {

// An Environment may also derive from this class, and evaluations then call Score.
class OwnScore {
 public:
  virtual ~OwnScore() = default;

  // The report must have `episodes` returns.
  virtual absl::StatusOr<Report> Score(const AskPolicy& ask, int64_t episodes,
                                       uint64_t seed) const = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_EVALUATION_OWN_SCORE_H_
