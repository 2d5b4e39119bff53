// The program behind `rollpack train`, `learner` and `eval`, which check what users type.
#ifndef ROLLPACK_LEARNER_PROGRAM_H_
#define ROLLPACK_LEARNER_PROGRAM_H_

#include <cstdio>
#include <string>
#include <vector>

#include "rollpack/learner/backend.h"
#include "rollpack/learner/rank_group.h"

namespace rollpack {

// `arguments` is one of:
//   CONFIG_FILE FOLDER fresh|resume ADDRESS SECURITY [SPEC_FILE]
//   --eval POLICY ADDRESS [KEY=VALUE ...]
// SPEC_FILE holds the environment's Declare message. Once actors may connect, writes the bound
// address and the device to `out`, a line each. Lines for the user follow. --eval instead writes
// its request as NUMBER EPISODES MAX_STEPS, and later its result as JSON.
//
// Takes over the process's signals. SIGHUP, SIGINT, SIGTERM and SIGUSR1 stop the run cleanly. After
// any but SIGINT the actors wait for it to be resumed. SIGUSR2 says that its actors failed. Prints
// any error, and returns the exit status.
int RunLearnerProgram(const std::vector<std::string>& arguments, Backend& backend, std::FILE* out,
                      RankGroup& ranks = RankGroup::Alone());

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_PROGRAM_H_
