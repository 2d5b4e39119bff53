// Reads an array of any type as float32.
#ifndef ROLLPACK_LEARNER_KERNELS_TYPED_ARRAY_H_
#define ROLLPACK_LEARNER_KERNELS_TYPED_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "learner/compute/kernel.h"
#include "rollpack/dtype.h"

namespace rollpack {

struct TypedArray {
  const std::byte* data;
  DType dtype;

  // Calls `use` with a function from a position to its value. A loop inside `use` is thus compiled
  // once for each type.
  template <typename Use>
  ROLLPACK_HOST_DEVICE void WithReader(Use use) const {
    switch (dtype) {
      case DType::kBool:
      case DType::kUint8:
        return use(Reader<uint8_t>{data});
      case DType::kInt8:
        return use(Reader<int8_t>{data});
      case DType::kInt16:
        return use(Reader<int16_t>{data});
      case DType::kUint16:
        return use(Reader<uint16_t>{data});
      case DType::kInt32:
        return use(Reader<int32_t>{data});
      case DType::kUint32:
        return use(Reader<uint32_t>{data});
      case DType::kInt64:
        return use(Reader<int64_t>{data});
      case DType::kUint64:
        return use(Reader<uint64_t>{data});
      case DType::kFloat16:
        return use(Reader<Float16>{data});
      case DType::kBfloat16:
        return use(Reader<Bfloat16>{data});
      case DType::kFloat32:
        return use(Reader<float>{data});
      case DType::kFloat64:
        return use(Reader<double>{data});
    }
  }

  ROLLPACK_HOST_DEVICE float operator[](int64_t at) const {
    float value = 0;
    WithReader([&](auto read) { value = read(at); });
    return value;
  }

 private:
  static ROLLPACK_HOST_DEVICE float FromBits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof(value));
    return value;
  }

  struct Bfloat16 {
    uint16_t bits;
    ROLLPACK_HOST_DEVICE explicit operator float() const { return FromBits(uint32_t{bits} << 16); }
  };

  struct Float16 {
    uint16_t bits;
    // Moves the fields to their places in a float32. The product corrects the exponent's bias.
    ROLLPACK_HOST_DEVICE explicit operator float() const {
      const uint32_t moved = (bits & 0x8000U) << 16 | (bits & 0x7fffU) << 13;
      const bool is_finite = (bits & 0x7c00U) != 0x7c00U;
      return is_finite ? FromBits(moved) * 0x1p112F : FromBits(moved | 0x7f800000U);
    }
  };

  template <typename T>
  struct Reader {
    const std::byte* data;
    ROLLPACK_HOST_DEVICE float operator()(int64_t at) const {
      return static_cast<float>(reinterpret_cast<const T*>(data)[at]);
    }
  };
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_TYPED_ARRAY_H_
