// The header of a buffer file, which holds the buffer's options (docs/buffer-file.md).
#ifndef ROLLPACK_REPLAY_FILES_FILE_HEADER_H_
#define ROLLPACK_REPLAY_FILES_FILE_HEADER_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "replay/files/archive.h"
#include "rollpack/replay_options.h"

namespace rollpack {

inline constexpr int64_t kBufferFileVersion = 2;

// The device, the route, the path and the number of threads are not saved.
void SaveOptions(const ReplayOptions& options, ArchiveWriter& out);
// Fails with kDataLoss if the file is damaged or is not a buffer file, and with kFailedPrecondition
// if its format is too new.
absl::StatusOr<ReplayOptions> LoadOptions(ArchiveReader& in);

absl::Status DamagedFile();

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FILES_FILE_HEADER_H_
