// Lets a person play a policy, in lines of text.
#ifndef ROLLPACK_ACTORS_PLAY_TERMINAL_H_
#define ROLLPACK_ACTORS_PLAY_TERMINAL_H_

#include <cstdint>
#include <istream>
#include <ostream>

#include <absl/status/status.h>

#include "actors/evaluation/players.h"
#include "rollpack/environment.h"

namespace rollpack {

// Plays one game after another, with the seats swapped each time, until the person types "quit" or
// the input ends. `env` must be Playable. The person starts in the first seat.
absl::Status PlayInTerminal(Environment& env, const AskPolicy& ask, uint64_t seed, std::istream& in,
                            std::ostream& out);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_PLAY_TERMINAL_H_
