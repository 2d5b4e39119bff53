#include "learner/metrics/thread_times.h"

#include <filesystem>
#include <fstream>

namespace rollpack {

std::map<std::string, double> CpuSecondsByJob() {
  std::map<std::string, double> seconds = {
      {"socket", 0}, {"inference", 0}, {"feed", 0}, {"zeromq", 0}, {"training", 0}};
  std::error_code unreadable;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", unreadable)) {
    std::string name;
    double nanoseconds = 0;
    std::ifstream(thread.path() / "comm") >> name;
    std::ifstream(thread.path() / "schedstat") >> nanoseconds;
    seconds[name.starts_with("ZMQ")  ? "zeromq"
            : seconds.contains(name) ? name
                                     : "training"] += nanoseconds / 1e9;
  }
  return seconds;
}

}  // namespace rollpack
