#include "replay/encoding/encoding.h"

#include <cstring>

#include <absl/strings/str_cat.h>

#include "replay/encoding/bits.h"
#include "rollpack/schema/patterns.h"

namespace rollpack {
namespace {

class PlainEncoding final : public Encoding {
 public:
  bool is_plain() const override { return true; }
  int64_t StoredBytes(int64_t count, DType dtype) const override { return count * SizeOf(dtype); }

  bool Encode(const std::byte* values, int64_t count, DType dtype,
              std::byte* stored) const override {
    std::memcpy(stored, values, StoredBytes(count, dtype));
    return true;
  }
  std::string DescribeRejection(int64_t /*row*/) const override { return ""; }

  void Decode(const std::byte* stored, int64_t count, DType dtype,
              std::byte* values) const override {
    std::memcpy(values, stored, StoredBytes(count, dtype));
  }
  uint64_t ValueOfSetBit(DType /*dtype*/) const override { return 0; }
};

// Keeps values of 0 and 1 as one bit each.
class BitEncoding final : public Encoding {
 public:
  int64_t StoredBytes(int64_t count, DType /*dtype*/) const override { return BytesForBits(count); }

  bool Encode(const std::byte* values, int64_t count, DType dtype,
              std::byte* stored) const override {
    return PackBits(values, count, dtype, stored);
  }
  std::string DescribeRejection(int64_t row) const override {
    return absl::StrCat("is kept as bits, but row ", row, " holds a value other than 0 and 1");
  }

  void Decode(const std::byte* stored, int64_t count, DType dtype,
              std::byte* values) const override {
    UnpackBits(stored, count, dtype, values);
  }
  uint64_t ValueOfSetBit(DType dtype) const override { return PatternOfOne(dtype); }
};

}  // namespace

const Encoding& Encoding::For(const Field& field) {
  // The encodings are never destroyed, as other threads may still use a buffer while the process
  // exits.
  static const Encoding* const plain = new PlainEncoding;
  static const Encoding* const bits = new BitEncoding;
  return field.bits ? *bits : *plain;
}

}  // namespace rollpack
