// Packs values of 0 and 1 as bits. The first value is the lowest bit of the first byte.
#ifndef ROLLPACK_REPLAY_ENCODING_BITS_H_
#define ROLLPACK_REPLAY_ENCODING_BITS_H_

#include <cstddef>
#include <cstdint>

#include "rollpack/schema/patterns.h"
#include "rollpack/spec.h"

namespace rollpack {

inline int64_t BytesForBits(int64_t count) { return (count + 7) / 8; }

// Neither pointer needs any alignment. PackBits returns false if a value is neither 0 nor 1.
bool PackBits(const std::byte* values, int64_t count, DType dtype, std::byte* bits);
void UnpackBits(const std::byte* bits, int64_t count, DType dtype, std::byte* values);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_ENCODING_BITS_H_
