#include "replay/store/row_layout.h"

#include <algorithm>

#include "rollpack/env_spec.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Whether the field `next` can be stored in the same way as `field`: it has the same shape and
// dtype, and asks for no storage option that `field` lacks.
bool CanShareLayout(const Field& next, const Field& field) {
  return next.shape == field.shape && next.dtype == field.dtype && (!next.bits || field.bits) &&
         (next.stack == 0 || next.stack == field.stack) && (!next.compress || field.compress) &&
         (!next.ragged || field.ragged);
}

}  // namespace

RowLayout::StoredField RowLayout::StoredField::Of(const Field& field) {
  const Encoding& encoding = Encoding::For(field);
  const int64_t frames = std::max<int64_t>(field.stack, 1);
  const int64_t elements = field.elements() / frames;
  return {field.dtype,
          &encoding,
          encoding.is_plain(),
          frames,
          elements,
          encoding.StoredBytes(elements, field.dtype),
          /*offset=*/0,
          /*pool=*/std::nullopt,
          FrameCodec::For(field)};
}

RowLayout::RowLayout(const Spec& spec) {
  for (const Field& field : spec.fields()) fields.push_back(StoredField::Of(field));
  std::vector<bool> paired(spec.size());
  for (size_t i = 0; i < spec.size(); ++i) {
    const std::optional<size_t> next = spec.Find(fields::kNextPrefix + spec[i].name);
    if (!next || paired[i] || paired[*next] || !CanShareLayout(spec[*next], spec[i])) continue;
    paired[i] = paired[*next] = true;
    if (fields[i].frames > 1 || fields[i].codec != nullptr ||
        fields[i].frame_bytes > kMaxUnsharedBytes) {
      fields[i].pool = pools.size();
      pools.push_back({i, next, 2 * fields[i].frames});
    }
    fields[*next] = fields[i];
  }
  for (size_t i = 0; i < spec.size(); ++i) {
    StoredField& stored = fields[i];
    if (!stored.pool && (stored.frames > 1 || stored.codec != nullptr)) {
      stored.pool = pools.size();
      pools.push_back({i, std::nullopt, stored.frames});
    }
    stored.offset = row_bytes;
    row_bytes += stored.pool ? stored.frames * FramePool::kIndexBytes : stored.frame_bytes;
  }
}

absl::StatusOr<StoredColumns> StoredColumns::Encode(const Spec& spec, const RowLayout& layout,
                                                    const Rows& rows) {
  StoredColumns result;
  result.given_ = rows.columns;
  for (size_t i = 0; i < spec.size(); ++i) {
    const RowLayout::StoredField& stored = layout.fields[i];
    if (stored.is_plain || rows.columns[i].data == nullptr) continue;
    if (result.encoded_.empty()) result.encoded_.assign(rows.columns.begin(), rows.columns.end());
    std::byte* to = result.encoded_bytes_.emplace_back(rows.count * stored.stored_bytes()).data();
    result.encoded_[i] = {to, stored.stored_bytes()};
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t frame = 0; frame < stored.frames; ++frame, to += stored.frame_bytes) {
        const std::byte* const values = rows.columns[i][row] + frame * stored.plain_frame_bytes();
        if (!stored.encoding->Encode(values, stored.frame_elements, stored.dtype, to)) {
          return FieldError(spec[i].name, stored.encoding->DescribeRejection(row));
        }
      }
    }
  }
  return result;
}

}  // namespace rollpack
