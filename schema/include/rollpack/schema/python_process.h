// Hands a program's work over to a module of the Python package.
#ifndef ROLLPACK_SCHEMA_PYTHON_PROCESS_H_
#define ROLLPACK_SCHEMA_PYTHON_PROCESS_H_

#include <unistd.h>

#include <span>
#include <string>
#include <vector>

#include "rollpack/schema/status.h"

namespace rollpack {

// Replaces this process with the interpreter `python`, which runs `module` as module_arguments in
// python/rollpack/_run/programs.py describes. Returns only if that fails.
inline absl::Status BecomePython(const char* python, const char* module,
                                 std::span<const char* const> arguments) {
  constexpr const char* kRunModule =
      "import sys; sys.path[:] = filter(None, sys.path); "
      "import runpy; runpy._run_module_as_main(sys.argv.pop(1))";
  std::vector<const char*> command = {python, "-u", "-c", kRunModule, module};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);
  execv(python, const_cast<char**>(command.data()));
  return SystemError(std::string("cannot start ") + python);
}

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_PYTHON_PROCESS_H_
