// rollpack-actor PYTHON ARGUMENT ...
// The arguments are those of RunActorProgram. If the environment turns out to be written in Python,
// the process becomes that Python, which runs the same program. Other actors stay a tenth as large.

#include <unistd.h>

#include "actors/program.h"
#include "schema/status.h"

int main(int argc, char** argv) {
  const auto become_python = [&](const rollpack::EnvRequest& /*request*/, bool /*flat*/) {
    std::vector<const char*> command = {argv[1], "-P", "-u", "-m", "rollpack._envs"};
    command.insert(command.end(), argv + 2, argv + argc + 1);
    execv(argv[1], const_cast<char**>(command.data()));
    return rollpack::SystemError(std::string("cannot start ") + argv[1]);
  };
  return rollpack::RunActorProgram({argv + std::min(argc, 2), argv + argc}, become_python);
}
