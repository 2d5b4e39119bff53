// The counts of one process, and their sums over processes in the file that STAND_IN_COUNTS names.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tests/stand_in/runtime/controls.h"
#include "tests/stand_in/runtime/process.h"

namespace stand_in {
namespace {

// In the order of Counter.
constexpr std::array kKeys = {"h2d_copies", "d2h_copies", "d2d_copies",     "h2d_bytes",
                              "d2h_bytes",  "launches",   "graph_launches", "graph_nodes",
                              "host_waits", "polls",      "contexts"};
std::array<int64_t, kKeys.size()> counts = {};

// The file has a line of fixed width for each count, which is rewritten in place. It is therefore
// whole JSON at any moment, however a process ends.
void AddToFile(int file, size_t counter, int64_t amount) {
  constexpr int kKeyWidth = 20;
  constexpr int kWidth = kKeyWidth + 22;
  const auto offset = static_cast<off_t>(counter * kWidth);
  std::array<char, 2 * kWidth> line = {};
  flock(file, LOCK_EX);
  if (pread(file, line.data(), kWidth, offset) > 0)
    amount += std::strtoll(&line[kKeyWidth], nullptr, 10);
  const std::string key = std::string(counter == 0 ? "{\"" : " \"") + kKeys[counter] + "\":";
  std::snprintf(line.data(), line.size(), "%-*s%20" PRId64 "%c\n", kKeyWidth, key.c_str(), amount,
                counter + 1 == kKeys.size() ? '}' : ',');
  if (pwrite(file, line.data(), kWidth, offset) != kWidth) Fail("cannot write STAND_IN_COUNTS");
  flock(file, LOCK_UN);
}

// -1 if no file was asked for.
int OpenFile() {
  const char* const path = std::getenv("STAND_IN_COUNTS");
  if (path == nullptr || *path == '\0') return -1;
  const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) Fail(std::string("cannot open STAND_IN_COUNTS, ") + path);
  return file;
}

// A command that never calls CUDA leaves zeros.
[[gnu::constructor]] void StartFile() {
  const int file = OpenFile();
  if (file < 0) return;
  for (size_t i = 0; i < kKeys.size(); ++i) AddToFile(file, i, 0);
  close(file);
}

}  // namespace

void Count(Counter counter, int64_t amount) {
  static const int file = OpenFile();
  counts[static_cast<size_t>(counter)] += amount;
  if (file >= 0) AddToFile(file, static_cast<size_t>(counter), amount);
}

}  // namespace stand_in

int64_t StandInCount(const char* key) {
  const auto found = std::ranges::find(stand_in::kKeys, std::string_view(key));
  if (found == stand_in::kKeys.end()) stand_in::Fail(std::string("there is no count of ") + key);
  const std::lock_guard lock(stand_in::Mutex());
  return stand_in::counts[found - stand_in::kKeys.begin()];
}
