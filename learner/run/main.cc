// rollpack-learner ARGUMENT ... The arguments are those of RunLearnerProgram.
//
// For a model that needs PyTorch, the launcher sets ROLLPACK_LIBTORCH to the name of the LibTorch
// module in this program's folder. If there is no module for the user's PyTorch, this process
// becomes the interpreter ROLLPACK_PYTHON, which starts again and runs the layers itself.

#include <cstdlib>
#include <filesystem>

#include "rollpack/learner/program.h"
#include "rollpack/schema/python_process.h"

int main(int argc, char** argv) {
  using rollpack::Backend;
  rollpack::DefaultBackend backend([&]() -> absl::StatusOr<std::unique_ptr<Backend>> {
    const char* const library = std::getenv("ROLLPACK_LIBTORCH");
    const char* const python = std::getenv("ROLLPACK_PYTHON");
    if (library == nullptr || python == nullptr)
      return rollpack::Invalid("start this program with `rollpack train`");
    if (*library != '\0') {
      std::error_code no_program;
      return rollpack::DefaultBackend::LoadTorchLibrary(
          std::filesystem::read_symlink("/proc/self/exe", no_program).parent_path() / library);
    }
    std::vector<const char*> arguments = {"", ""};  // No user's network, and no other ranks.
    arguments.insert(arguments.end(), argv + 1, argv + argc);
    return rollpack::BecomePython(python, "rollpack._run.hosted", arguments);
  });
  return rollpack::RunLearnerProgram({argv + 1, argv + argc}, backend, stdout);
}
