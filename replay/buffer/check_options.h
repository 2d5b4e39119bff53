// Checks a buffer's options.
#ifndef ROLLPACK_REPLAY_BUFFER_CHECK_OPTIONS_H_
#define ROLLPACK_REPLAY_BUFFER_CHECK_OPTIONS_H_

#include <absl/status/status.h>

#include "rollpack/replay_options.h"

namespace rollpack {

// Makes every check that does not need the complete list of fields.
absl::Status CheckOptions(const ReplayOptions& options);
absl::Status CheckBeta(double beta);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_CHECK_OPTIONS_H_
