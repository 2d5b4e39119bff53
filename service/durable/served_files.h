// The files in which `rollpack serve` keeps its buffer.
#ifndef ROLLPACK_SERVICE_DURABLE_SERVED_FILES_H_
#define ROLLPACK_SERVICE_DURABLE_SERVED_FILES_H_

#include <cstdint>
#include <cstdio>
#include <filesystem>

#include "rollpack/schema/files.h"
#include "rollpack/schema/status.h"

namespace rollpack {

struct ServedFiles {
  explicit ServedFiles(const std::filesystem::path& folder)
      : snapshot(folder / "buffer.rpb"),
        next_snapshot(folder / "buffer.next.rpb"),
        log(folder / "buffer.log") {}

  std::filesystem::path snapshot;
  // Holds a new snapshot until the log that follows that snapshot has replaced the old log.
  std::filesystem::path next_snapshot;
  std::filesystem::path log;
};

// The checksum that a buffer file ends with, by which a log names its snapshot.
inline absl::StatusOr<uint64_t> SealOf(const std::filesystem::path& snapshot) {
  ASSIGN_OR_RETURN(const File file, OpenFile(snapshot, "r"));
  uint64_t seal = 0;
  if (fseeko(file.get(), -static_cast<off_t>(sizeof(seal)), SEEK_END) == 0 &&
      std::fread(&seal, sizeof(seal), 1, file.get()) == 1) {
    return seal;
  }
  return absl::DataLossError(Quote(snapshot.string()) + " is damaged");
}

inline absl::Status PromoteNextSnapshot(const ServedFiles& files) {
  if (std::rename(files.next_snapshot.c_str(), files.snapshot.c_str()) == 0)
    return absl::OkStatus();
  const int error = errno;
  return SystemError("cannot replace " + Quote(files.snapshot.string()), error);
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_DURABLE_SERVED_FILES_H_
