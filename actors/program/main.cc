// rollpack-actor PYTHON ARGUMENT ... The arguments are those of RunActorProgram. If the environment
// or the opponent turns out to be written in Python, the process execs the interpreter PYTHON,
// which runs the same actor program. Actors with C++ environments never load Python, and so stay a
// tenth as large.

#include "rollpack/actors/program.h"
#include "rollpack/schema/python_process.h"

int main(int argc, char** argv) {
  const auto become_python = [&](const auto&... /*unused*/) {
    return rollpack::BecomePython(argv[1], "rollpack._envs", {argv + 2, argv + argc});
  };
  return rollpack::RunActorProgram({argv + std::min(argc, 2), argv + argc},
                                   {become_python, become_python});
}
