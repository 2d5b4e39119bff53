// The opponents that `rollpack eval --against` and `rollpack play` name.
#ifndef ROLLPACK_ACTORS_PLAY_OPPONENTS_H_
#define ROLLPACK_ACTORS_PLAY_OPPONENTS_H_

#include <string>
#include <vector>

#include "actors/evaluation/evaluation.h"
#include "rollpack/actors/program.h"

namespace rollpack {

// `opponent` is "random", "fold", "call", "raise", "mcts", "person", or the address of a learner
// that serves another saved policy. `overrides` are "env.KEY=VALUE". `python` must outlive the
// result.
Scorer ScoreAgainst(const std::string& opponent, const std::vector<std::string>& overrides,
                    const PythonHost& python);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_PLAY_OPPONENTS_H_
