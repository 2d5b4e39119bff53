// The programs in build/bin/ carry NVIDIA's runtime inside them, where preloading cannot replace
// it. So when one starts with this library preloaded, it becomes its relinked twin.

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

namespace stand_in {
namespace {

// glibc gives a constructor the program's arguments.
[[gnu::constructor]] void BecomeTwin(int /*count*/, char** arguments) {
  namespace fs = std::filesystem;
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&BecomeTwin), &library);
  std::error_code no_proc;
  const fs::path program = fs::read_symlink("/proc/self/exe", no_proc);
  const fs::path folder = fs::path(library.dli_fname).parent_path();
  if (!fs::equivalent(program.parent_path(), folder / "../bin", no_proc)) return;
  // A program that has no CUDA code has no twin, and goes on as it is.
  execv((folder / "bin" / program.filename()).c_str(), arguments);
}

}  // namespace
}  // namespace stand_in
