// The bit pattern of the value 1 in each dtype, for fields whose values are all 0 or 1.
#ifndef ROLLPACK_SCHEMA_PATTERNS_H_
#define ROLLPACK_SCHEMA_PATTERNS_H_

#include <cstdint>

#include "rollpack/spec.h"

namespace rollpack {

// Calls `use<Word, kOne, kSign>()`. Word is the unsigned integer of the dtype's size, and kOne is
// the bit pattern of 1. kSign is a float's sign bit, which is the pattern of -0.0, or 0 for other
// dtypes.
template <typename Use>
auto WithPatterns(DType dtype, Use use) {
  switch (dtype) {
    case DType::kFloat16:
      return use.template operator()<uint16_t, 0x3c00, 0x8000>();
    case DType::kBfloat16:
      return use.template operator()<uint16_t, 0x3f80, 0x8000>();
    case DType::kFloat32:
      return use.template operator()<uint32_t, 0x3f800000, 0x80000000>();
    case DType::kFloat64:
      return use.template operator()<uint64_t, 0x3ff0000000000000, 0x8000000000000000>();
    case DType::kInt16:
    case DType::kUint16:
      return use.template operator()<uint16_t, 1, 0>();
    case DType::kInt32:
    case DType::kUint32:
      return use.template operator()<uint32_t, 1, 0>();
    case DType::kInt64:
    case DType::kUint64:
      return use.template operator()<uint64_t, 1, 0>();
    default:
      return use.template operator()<uint8_t, 1, 0>();
  }
}

// Returns the bit pattern of 1 in `dtype`, in the low bits of the result.
inline uint64_t PatternOfOne(DType dtype) {
  return WithPatterns(dtype, []<typename Word, Word kOne, Word kSign>() { return uint64_t{kOne}; });
}

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_PATTERNS_H_
