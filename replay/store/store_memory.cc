#include "replay/store/store_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "replay/device/pages.h"
#include "replay/encoding/frame_codec.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// The machine's RAM, pinned if the device is a GPU.
class PinnedRam final : public StoreMemory {
 public:
  explicit PinnedRam(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  absl::Status CheckFits(double store_bytes, double index_bytes) const override {
    return CheckMemoryHolds(store_bytes + index_bytes);
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) const override {
    ASSIGN_OR_RETURN(const Memory pages, AllocatePages(bytes));
    return device_->Pin(pages, bytes, Device::InChild::kNothing);
  }

 private:
  std::shared_ptr<Device> device_;
};

// Maps a file, or anonymous memory if `file` is -1.
absl::StatusOr<Memory> MapPages(int64_t bytes, int flags, int file, int advice) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
  if (start == MAP_FAILED) {
    return absl::ResourceExhaustedError(
        SystemError(absl::StrCat("cannot map ", bytes, " bytes")).message());
  }
  madvise(start, bytes, advice);
  return Memory(static_cast<std::byte*>(start), [bytes](std::byte* at) { munmap(at, bytes); });
}

// The machine's RAM, taken only as it is written. A store of packed frames allows for frames that
// do not pack, and usually writes a small part of that.
class LazyRam final : public StoreMemory {
 public:
  absl::Status CheckFits(double store_bytes, double index_bytes) const override {
    return CheckMemoryHolds(store_bytes + index_bytes);
  }
  bool is_pinned() const override { return false; }

  absl::StatusOr<Memory> Allocate(int64_t bytes) const override {
    return MapPages(bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, MADV_HUGEPAGE);
  }
};

// A file, of which the system keeps in RAM what it has room for. The file has no name, so that its
// space is freed however the process ends.
class MappedFile final : public StoreMemory {
 public:
  explicit MappedFile(std::filesystem::path folder) : folder_(std::move(folder)) {}

  absl::Status CheckFits(double /*store_bytes*/, double index_bytes) const override {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (!error) return CheckMemoryHolds(index_bytes);
    errno = error.value();
    return SystemError("cannot make the folder " + Quote(folder_.string()));
  }
  bool is_pinned() const override { return false; }

  absl::StatusOr<Memory> Allocate(int64_t bytes) const override {
    std::string name = folder_ / "rollpack-store-XXXXXX";
    const int file = mkostemp(name.data(), O_CLOEXEC);
    if (file < 0) return SystemError("path: cannot make a file in " + Quote(folder_.string()));
    const absl::Cleanup close_file = [file] { close(file); };
    unlink(name.c_str());
    // The space is taken now, since a write to a mapped file on a full disk kills the process.
    errno = posix_fallocate(file, 0, bytes);
    if (errno != 0) {
      return SystemError(
          absl::StrCat("path: cannot take ", bytes, " bytes in ", Quote(folder_.string())));
    }
    return MapPages(bytes, MAP_SHARED, file, MADV_RANDOM);
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace

std::unique_ptr<StoreMemory> StoreMemory::For(const ReplayOptions& options) {
  if (!options.path.empty()) return std::make_unique<MappedFile>(options.path);
  const auto is_packed = [](const Field& field) { return FrameCodec::For(field) != nullptr; };
  if (std::ranges::any_of(options.spec.fields(), is_packed)) return std::make_unique<LazyRam>();
  return std::make_unique<PinnedRam>(options.device);
}

}  // namespace rollpack
