#include "rollpack/replay/convert.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// A 16-bit float with `kFraction` fraction bits: 10 for float16, 7 for bfloat16. C++20 has neither
// type.
template <int kFraction>
struct Float16Bits {
  static constexpr int kMaxExponent = (1 << (15 - kFraction)) - 1;  // Marks infinity and NaN.
  static constexpr int kBias = kMaxExponent / 2;

  uint16_t bits = 0;

  double value() const {
    const int exponent = bits >> kFraction & kMaxExponent;
    const int fraction = bits & ((1 << kFraction) - 1);
    const double size = exponent == kMaxExponent
                            ? (fraction == 0 ? INFINITY : NAN)
                            : std::ldexp(fraction + (exponent > 0 ? 1 << kFraction : 0),
                                         std::max(exponent, 1) - kBias - kFraction);
    return (bits & 0x8000) != 0 ? -size : size;
  }

  // Converts exactly if this type can hold `value`. Otherwise the result differs from `value`, and
  // is not correctly rounded.
  static Float16Bits Near(double value) {
    int exponent = kMaxExponent;
    int fraction = std::isnan(value) ? 1 << (kFraction - 1) : 0;
    if (std::abs(value) < std::ldexp(1, kBias + 1)) {
      exponent = value == 0 ? 0 : std::max(std::ilogb(value) + kBias, 0);
      fraction =
          static_cast<int>(std::ldexp(std::abs(value), kFraction + kBias - std::max(exponent, 1)));
    }
    return {static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) | exponent << kFraction |
                                  (fraction & ((1 << kFraction) - 1)))};
  }
};

// Calls `use` with a value of the C++ type that stands for `dtype`.
template <typename Use>
auto WithType(DType dtype, Use use) {
  switch (dtype) {
    case DType::kBool:
      return use(bool{});
    case DType::kInt8:
      return use(int8_t{});
    case DType::kUint8:
      return use(uint8_t{});
    case DType::kInt16:
      return use(int16_t{});
    case DType::kUint16:
      return use(uint16_t{});
    case DType::kInt32:
      return use(int32_t{});
    case DType::kUint32:
      return use(uint32_t{});
    case DType::kInt64:
      return use(int64_t{});
    case DType::kUint64:
      return use(uint64_t{});
    case DType::kFloat16:
      return use(Float16Bits<10>{});
    case DType::kBfloat16:
      return use(Float16Bits<7>{});
    case DType::kFloat32:
      return use(float{});
    default:
      return use(double{});
  }
}

template <typename T, typename Wide>
Wide Read(const std::byte* from) {
  if constexpr (std::is_same_v<T, bool>) return *from != std::byte{0} ? 1 : 0;
  T value;
  std::memcpy(&value, from, sizeof(T));
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<Wide>(value);
  } else {
    return value.value();
  }
}

// Writes `value` as a T. Returns whether the value is unchanged, apart from any rounding that
// `may_round` allows.
template <typename T, typename Wide>
bool Write(Wide value, bool may_round, std::byte* to) {
  T narrow;
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (!(value >= static_cast<Wide>(Limits::min()) && value <= static_cast<Wide>(Limits::max()))) {
      return false;
    }
    narrow = static_cast<T>(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    narrow = static_cast<T>(value);
  } else {
    narrow = T::Near(static_cast<double>(value));
  }
  std::memcpy(to, &narrow, sizeof(T));
  const Wide kept = Read<T, Wide>(to);
  return kept == value || std::isnan(value) || (may_round && std::isfinite(kept));
}

// Converts through `Wide`, a type that can hold the values of both dtypes. Returns the position of
// the first value that `to_type` cannot hold, or `count` if there is none.
template <typename Wide>
int64_t ConvertVia(const std::byte* from, DType from_type, int64_t count, std::byte* to,
                   DType to_type) {
  constexpr int64_t kChunk = 256;
  const bool may_round = from_type == DType::kFloat64 && to_type == DType::kFloat32;
  std::array<Wide, kChunk> wide;
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    WithType(from_type, [&]<typename T>(T /*type*/) {
      for (int64_t i = 0; i < size; ++i) wide[i] = Read<T, Wide>(from + (first + i) * sizeof(T));
    });
    const int64_t kept = WithType(to_type, [&]<typename T>(T /*type*/) {
      int64_t i = 0;
      while (i < size && Write<T>(wide[i], may_round, to + (first + i) * sizeof(T))) ++i;
      return i;
    });
    if (kept < size) return first + kept;
  }
  return count;
}

std::string TextOf(const std::byte* value, DType dtype) {
  return WithType(dtype, [&]<typename T>(T /*type*/) {
    using Shown = std::conditional_t<std::is_arithmetic_v<T> && sizeof(T) >= 4, T, float>;
    std::array<char, 32> text;
    return std::string(text.data(),
                       std::to_chars(text.begin(), text.end(), Read<T, Shown>(value)).ptr);
  });
}

}  // namespace

absl::Status Convert(const std::byte* from, DType from_type, int64_t count, std::byte* to,
                     DType to_type) {
  const auto is_long = [](DType type) { return type == DType::kInt64 || type == DType::kUint64; };
  const int64_t kept = is_long(from_type) || is_long(to_type)
                           ? ConvertVia<long double>(from, from_type, count, to, to_type)
                           : ConvertVia<double>(from, from_type, count, to, to_type);
  if (kept == count) return absl::OkStatus();
  return Invalid(NameOf(to_type), " cannot hold the value ",
                 TextOf(from + kept * SizeOf(from_type), from_type));
}

}  // namespace rollpack
