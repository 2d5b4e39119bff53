#include "replay/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include "replay/workers.h"
#include "schema/status.h"

namespace rollpack {
namespace {

double MemoryLimit() {
  double limit =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  // Containers and Slurm jobs are limited by their control group, or by one above it.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!absl::StartsWith(line, "0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      double most = 0;
      if (std::ifstream("/sys/fs/cgroup" / group / "memory.max") >> most) {
        limit = std::min(limit, most);
      }
      if (group.empty()) break;
    }
  }
  return limit;
}

}  // namespace

absl::StatusOr<Memory> AllocatePages(int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  bytes = std::max<int64_t>(bytes, 1);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return absl::ResourceExhaustedError(
        SystemError(absl::StrCat("cannot allocate ", bytes, " bytes")).message());
  }
  if (bytes >= kHugePage) madvise(start, bytes, MADV_HUGEPAGE);
  return Memory(static_cast<std::byte*>(start), [bytes](std::byte* at) { munmap(at, bytes); });
}

void TouchPages(std::byte* start, int64_t bytes) {
  constexpr int64_t kPage = 4096;
  constexpr int64_t kPiece = int64_t{32} << 20;
  Workers(0).Run(bytes / kPiece, kPiece, [=](int64_t begin, int64_t end) {
    for (int64_t at = begin * kPiece; at < end * kPiece; at += kPage) start[at] = std::byte{0};
  });
}

absl::Status CheckMemoryHolds(double bytes) {
  const double limit = MemoryLimit();
  if (bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("needs %.0f bytes (%.1f GB), but this machine allows %.1f GB", bytes,
                      bytes / 1e9, limit / 1e9));
}

}  // namespace rollpack
