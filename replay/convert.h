// Changes the type of values, and never the values.
#ifndef ROLLPACK_REPLAY_CONVERT_H_
#define ROLLPACK_REPLAY_CONVERT_H_

#include <cstddef>
#include <cstdint>

#include <absl/status/status.h>

#include "rollpack/spec.h"

namespace rollpack {

// Fails, naming the value, on one that `to_type` cannot hold. The one rounding is of float64 to
// float32. Neither side needs any alignment.
absl::Status Convert(const std::byte* from, DType from_type, int64_t count, std::byte* to,
                     DType to_type);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_CONVERT_H_
