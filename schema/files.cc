#include "rollpack/schema/files.h"

#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <random>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

absl::Status Cannot(const char* verb, const std::filesystem::path& path, int error = errno) {
  return SystemError(absl::StrCat("cannot ", verb, " ", Quote(path.string())), error);
}

}  // namespace

absl::StatusOr<File> OpenFile(const std::filesystem::path& path, const char* mode) {
  File file(std::fopen(path.c_str(), absl::StrCat(mode, "e").c_str()));
  if (file == nullptr) return Cannot("open", path);
  return file;
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const File file, OpenFile(path, "r"));
  std::string contents;
  std::array<char, 1 << 16> chunk{};
  while (std::feof(file.get()) == 0) {
    contents.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get()) != 0) return Cannot("read", path);
  }
  return contents;
}

absl::StatusOr<File> OpenLines(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(File file, OpenFile(path, "a+"));
  const int descriptor = fileno(file.get());
  const off_t size = lseek(descriptor, 0, SEEK_END);
  off_t end = size;
  for (char last = 0; end > 0 && pread(descriptor, &last, 1, end - 1) == 1 && last != '\n';) --end;
  if (end < size && ftruncate(descriptor, end) != 0) return Cannot("write", path);
  return file;
}

absl::Status ReplaceFile(const std::filesystem::path& path,
                         const std::function<void(std::FILE*)>& write) {
  // Replace a symbolic link's target, not the link, and keep the old file's permissions.
  std::error_code absent;
  std::filesystem::path target = canonical(path, absent);
  if (absent) target = path;
  const std::filesystem::file_status old = status(target, absent);
  if (exists(old) && !is_regular_file(old)) {
    return Invalid("cannot write ", Quote(path.string()), ": it is not a regular file");
  }
  const std::string partial = absl::StrCat(
      target.string(), ".", absl::Hex(std::random_device()(), absl::kZeroPad8), ".partial");
  const File file(std::fopen(partial.c_str(), "wxe"));
  if (file == nullptr) return Cannot("write", path);
  if (exists(old)) permissions(std::filesystem::path(partial), old.permissions(), absent);
  write(file.get());
  if (std::ferror(file.get()) != 0 || std::fflush(file.get()) != 0 ||
      fsync(fileno(file.get())) != 0 || std::rename(partial.c_str(), target.c_str()) != 0) {
    const int error = errno;
    std::remove(partial.c_str());
    return Cannot("write", path, error);
  }
  // The rename survives a crash only once the folder is synced too. Errors are ignored, as not
  // every file system can sync a folder.
  const absl::StatusOr<File> folder = OpenFile(absolute(target).parent_path(), "r");
  if (folder.ok()) fsync(fileno(folder->get()));
  return absl::OkStatus();
}

absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view contents) {
  return ReplaceFile(
      path, [&](std::FILE* file) { std::fwrite(contents.data(), 1, contents.size(), file); });
}

void RemovePartials(const std::filesystem::path& folder, std::string_view name) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (!name.empty() && entry.path().stem().stem() != name) continue;
    const std::string number = entry.path().stem().extension();
    if (entry.path().extension() == ".partial" && number.size() == 9 &&
        number.find_first_not_of("0123456789abcdef", 1) == std::string::npos) {
      remove(entry.path(), ignored);
    }
  }
}

absl::StatusOr<File> LockFolder(const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(File lock, OpenFile(folder, "r"));
  // Only EWOULDBLOCK means that the folder is locked. Some network file systems have no locks and
  // give another error, which is ignored.
  if (flock(fileno(lock.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Invalid("the folder ", Quote(folder.string()), " is in use by another rollpack");
  }
  return lock;
}

}  // namespace rollpack
