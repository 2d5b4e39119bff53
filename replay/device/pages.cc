#include "replay/device/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include "rollpack/replay/worker_pool.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

double MemoryLimit() {
  double limit =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  // Containers and Slurm jobs are limited by their control group, or by one of its ancestors.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // A line is NUMBER:CONTROLLERS:/PATH. In version 2 of control groups, it lists no controller.
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3 || !(parts[1].empty() || absl::StrContains(parts[1], "memory"))) continue;
    const std::filesystem::path root = "/sys/fs/cgroup/" + parts[1];
    const char* const file = parts[1].empty() ? "memory.max" : "memory.limit_in_bytes";
    for (auto group = std::filesystem::path(parts[2]).relative_path();;
         group = group.parent_path()) {
      double group_limit = 0;
      if (std::ifstream(root / group / file) >> group_limit) {
        limit = std::min(limit, group_limit);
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
  WorkerPool(0).Run(bytes / kPiece, kPiece, [=](int64_t begin, int64_t end) {
    for (int64_t at = begin * kPiece; at < end * kPiece; at += kPage) {
      __atomic_fetch_or(reinterpret_cast<uint8_t*>(start + at), 0, __ATOMIC_RELAXED);
    }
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
