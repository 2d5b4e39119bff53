// Converts values from one dtype to another, and fails where that would change a value.
#ifndef ROLLPACK_REPLAY_CONVERT_H_
#define ROLLPACK_REPLAY_CONVERT_H_

#include <cstddef>
#include <cstdint>

#include <absl/status/status.h>

#include "rollpack/spec.h"

namespace rollpack {

// Fails, naming the value, if `to_type` cannot hold one of the values exactly. The only rounding
// allowed is from float64 to float32. Neither pointer needs any alignment.
absl::Status Convert(const std::byte* from, DType from_type, int64_t count, std::byte* to,
                     DType to_type);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_CONVERT_H_
