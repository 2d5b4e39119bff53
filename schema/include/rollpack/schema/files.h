// Reads files, and replaces them atomically, so that a crash never leaves half a file.
#ifndef ROLLPACK_SCHEMA_FILES_H_
#define ROLLPACK_SCHEMA_FILES_H_

#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace rollpack {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// `mode` is as for fopen. The errors of all these functions name the path and the cause.
absl::StatusOr<File> OpenFile(const std::filesystem::path& path, const char* mode);
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

// Opens a file of lines for appending. A last line that was cut short, as by a full disk, is
// removed.
absl::StatusOr<File> OpenLines(const std::filesystem::path& path);

// Has `write` fill a temporary file, syncs it, and renames it to `path`. A failure or a crash
// leaves the old file as it was; a crash may also leave PATH.XXXXXXXX.partial, with hex digits.
absl::Status ReplaceFile(const std::filesystem::path& path,
                         const std::function<void(std::FILE*)>& write);
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view contents);

// Removes the .partial files that ReplaceFile has left in `folder`: those of the file `name`, or
// all of them if `name` is empty.
void RemovePartials(const std::filesystem::path& folder, std::string_view name = {});

// Keeps other processes from locking the folder, until the result is closed.
absl::StatusOr<File> LockFolder(const std::filesystem::path& folder);

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_FILES_H_
