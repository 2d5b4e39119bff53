// What the bytes of a row mean: named, typed fields, and where each one lies.
#ifndef ROLLPACK_SPEC_H_
#define ROLLPACK_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/dtype.h"

namespace rollpack {

int64_t SizeOf(DType dtype);
// The name that NumPy and PyTorch use, such as "float32".
const char* NameOf(DType dtype);
absl::StatusOr<DType> ParseDType(std::string_view name);

// One named array of a row. A scalar has an empty shape.
struct Field {
  std::string name;
  std::vector<int64_t> shape = {};
  DType dtype = DType::kFloat32;
  // How a replay buffer stores the field. No option changes the values that are sampled.
  bool bits = false;      // Every value is 0 or 1, and takes one bit.
  int64_t stack = 0;      // Axis 0 holds this many frames, newest last. Rows share equal frames.
  bool compress = false;  // Each frame is compressed without loss.
  // Axis 0 varies in length, and is padded with zeros up to its extent. The padding is not stored.
  bool ragged = false;

  int64_t elements() const;
  int64_t bytes() const { return elements() * SizeOf(dtype); }
  // Such as "float32[4, 84]".
  std::string TypeString() const;

  bool operator==(const Field&) const = default;
};

// An ordered list of fields. In a packed row they follow each other with no padding, so a field
// has no alignment there: read and write it with memcpy.
class Spec {
 public:
  static constexpr size_t kMaxFields = 256;
  static constexpr size_t kMaxNameBytes = 128;
  static constexpr size_t kMaxRank = 8;
  static constexpr int64_t kMaxRowBytes = int64_t{1} << 36;

  Spec() = default;
  // Fails on an empty list, a repeated or unprintable name, an axis shorter than 1, or anything
  // that exceeds the limits above.
  static absl::StatusOr<Spec> Create(std::vector<Field> fields);
  // Internal. As Create, but with room for the fields that rollpack adds to a row's, as in a batch.
  static absl::StatusOr<Spec> CreateExtended(std::vector<Field> fields);

  const std::vector<Field>& fields() const { return fields_; }
  size_t size() const { return fields_.size(); }
  const Field& operator[](size_t index) const { return fields_[index]; }
  std::optional<size_t> Find(std::string_view name) const;

  int64_t offset(size_t index) const { return offsets_[index]; }
  int64_t row_bytes() const { return row_bytes_; }

  // Fails, naming the first field that differs, unless `other` has the same names, order, shapes
  // and dtypes as this spec.
  absl::Status Expect(const Spec& other) const;

  bool operator==(const Spec&) const = default;

 private:
  std::vector<Field> fields_;
  std::vector<int64_t> offsets_;
  int64_t row_bytes_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SPEC_H_
