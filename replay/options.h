// A buffer's options: their checks, and their place at the head of a buffer file.
#ifndef ROLLPACK_REPLAY_OPTIONS_CHECKS_H_
#define ROLLPACK_REPLAY_OPTIONS_CHECKS_H_

#include <absl/status/statusor.h>

#include "replay/archive.h"
#include "rollpack/replay_options.h"

namespace rollpack {

inline constexpr int64_t kBufferFileVersion = 1;

// All that can be said before every field is known.
absl::Status CheckOptions(const ReplayOptions& options);
absl::Status CheckBeta(double beta);

// The device, the route and the threads are not saved.
void SaveOptions(const ReplayOptions& options, ArchiveWriter& out);
// kDataLoss if the file is something else or is damaged, kFailedPrecondition if it is newer.
absl::StatusOr<ReplayOptions> LoadOptions(ArchiveReader& in);
absl::Status DamagedFile();

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_OPTIONS_CHECKS_H_
