// The type of a field's elements.
#ifndef ROLLPACK_DTYPE_H_
#define ROLLPACK_DTYPE_H_

#include <cstdint>

namespace rollpack {

// The numbers appear in messages and files, so they never change.
enum class DType : uint8_t {
  kBool = 0,
  kInt8 = 1,
  kUint8 = 2,
  kInt16 = 3,
  kUint16 = 4,
  kInt32 = 5,
  kUint32 = 6,
  kInt64 = 7,
  kUint64 = 8,
  kFloat16 = 9,
  kBfloat16 = 10,
  kFloat32 = 11,
  kFloat64 = 12,
};

}  // namespace rollpack

#endif  // ROLLPACK_DTYPE_H_
