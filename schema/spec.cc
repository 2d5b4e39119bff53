#include "rollpack/spec.h"

#include <array>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "rollpack/schema/status.h"
#include "rollpack/schema/text.h"

namespace rollpack {
namespace {

struct DTypeInfo {
  const char* name;
  int64_t size;
};

constexpr std::array<DTypeInfo, 13> kDTypes = {{
    {"bool", 1},
    {"int8", 1},
    {"uint8", 1},
    {"int16", 2},
    {"uint16", 2},
    {"int32", 4},
    {"uint32", 4},
    {"int64", 8},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

absl::Status WrongFieldCount(size_t count) {
  return Invalid("a row needs 1 to ", Spec::kMaxFields, " fields, got ", count);
}

absl::Status CheckField(const Field& field) {
  if (field.name.empty() || field.name.size() > Spec::kMaxNameBytes ||
      Printable(field.name) != field.name) {
    return FieldError(field.name, "a name needs 1 to ", Spec::kMaxNameBytes, " printable bytes");
  }
  if (static_cast<size_t>(field.dtype) >= kDTypes.size()) {
    return FieldError(field.name, "unknown dtype number ", static_cast<int>(field.dtype));
  }
  if (field.shape.size() > Spec::kMaxRank) {
    return FieldError(field.name, "has ", field.shape.size(), " axes; the limit is ",
                      Spec::kMaxRank);
  }
  int64_t bytes = SizeOf(field.dtype);
  for (const int64_t extent : field.shape) {
    if (extent < 1) return FieldError(field.name, field.TypeString(), " has an axis below 1");
    if (extent > Spec::kMaxRowBytes / bytes) {
      return FieldError(field.name, field.TypeString(), " is over ", Spec::kMaxRowBytes, " bytes");
    }
    bytes *= extent;
  }
  if (field.stack != 0 && (field.shape.empty() || field.shape[0] != field.stack)) {
    return FieldError(field.name, "stack=", field.stack, " needs that many frames on axis 0, got ",
                      field.TypeString());
  }
  if (field.bits && (field.compress || field.ragged))
    return FieldError(field.name, "cannot be bits, and also compressed or of varying length");
  if (field.ragged && (field.stack != 0 || field.shape.empty()))
    return FieldError(field.name, "a length that varies needs an axis 0 that is not a stack");
  return absl::OkStatus();
}

}  // namespace

int64_t SizeOf(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].size; }

const char* NameOf(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }

absl::StatusOr<DType> ParseDType(std::string_view name) {
  std::vector<std::string> names;
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (name == kDTypes[i].name) return static_cast<DType>(i);
    names.emplace_back(kDTypes[i].name);
  }
  return Invalid("unknown dtype ", Quote(name), "; use one of ", absl::StrJoin(names, ", "));
}

int64_t Field::elements() const {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

std::string Field::TypeString() const {
  return absl::StrCat(NameOf(dtype), "[", absl::StrJoin(shape, ", "), "]");
}

absl::StatusOr<Spec> Spec::Create(std::vector<Field> fields) {
  if (fields.size() > kMaxFields) return WrongFieldCount(fields.size());
  return CreateExtended(std::move(fields));
}

absl::StatusOr<Spec> Spec::CreateExtended(std::vector<Field> fields) {
  constexpr size_t kMaxAdded = 8;
  if (fields.empty() || fields.size() > kMaxFields + kMaxAdded)
    return WrongFieldCount(fields.size());
  Spec spec;
  for (Field& field : fields) {
    RETURN_IF_ERROR(CheckField(field));
    if (spec.Find(field.name)) return FieldError(field.name, "appears twice");
    spec.offsets_.push_back(spec.row_bytes_);
    spec.row_bytes_ += field.bytes();
    spec.fields_.push_back(std::move(field));
  }
  if (spec.row_bytes_ > kMaxRowBytes) {
    return Invalid("a row of ", spec.row_bytes_, " bytes is over the limit of ", kMaxRowBytes);
  }
  return spec;
}

std::optional<size_t> Spec::Find(std::string_view name) const {
  for (size_t i = 0; i < fields_.size(); ++i) {
    if (fields_[i].name == name) return i;
  }
  return std::nullopt;
}

absl::Status Spec::Expect(const Spec& other) const {
  for (const Field& field : fields_) {
    const std::optional<size_t> index = other.Find(field.name);
    if (!index) return FieldError(field.name, "is missing");
    if (other[*index].shape != field.shape || other[*index].dtype != field.dtype) {
      return FieldError(field.name, "got ", other[*index].TypeString(), ", expected ",
                        field.TypeString());
    }
  }
  for (size_t i = 0; i < other.size(); ++i) {
    const std::optional<size_t> index = Find(other[i].name);
    if (!index) return FieldError(other[i].name, "is not expected");
    if (*index != i) return FieldError(other[i].name, "is at position ", i, ", expected ", *index);
  }
  return absl::OkStatus();
}

}  // namespace rollpack
