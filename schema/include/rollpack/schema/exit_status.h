// Turns a program's Status into an error message and an exit status.
#ifndef ROLLPACK_SCHEMA_EXIT_STATUS_H_
#define ROLLPACK_SCHEMA_EXIT_STATUS_H_

#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/schema/status.h"

namespace rollpack {

// Runs `program`, and prints its error as one line. Returns 0, 2 for wrong usage or configuration,
// or 1 for any other failure.
template <typename Program>
int RunProgram(Program program) noexcept {
  try {
    const absl::Status status = program();
    if (status.ok()) return 0;
    std::fprintf(stderr, "rollpack: %s\n", Printable(MessageOf(status)).c_str());
    return absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) ? 2 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rollpack: %s\n", error.what());
    return 1;
  }
}

// As above, but passes `program` the arguments that follow the program's name.
template <typename Program>
int RunProgram(int argc, char** argv, Program program) noexcept {
  return RunProgram([&] { return program(std::vector<std::string>(argv + 1, argv + argc)); });
}

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_EXIT_STATUS_H_
