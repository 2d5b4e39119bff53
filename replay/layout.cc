#include "replay/layout.h"

#include <algorithm>

#include "replay/bits.h"
#include "rollpack/env_spec.h"
#include "schema/status.h"

namespace rollpack {
namespace {

Layout::Place PlaceOf(const Field& field) {
  const int64_t frames = std::max<int64_t>(field.stack, 1);
  const int64_t elements = field.elements() / frames;
  return {field.dtype, field.bits, frames, elements,
          field.bits ? BytesForBits(elements) : elements * SizeOf(field.dtype)};
}

// Whether `next` can be kept as `field` is: it has the same type, and asks for nothing else.
bool Inherits(const Field& next, const Field& field) {
  return next.shape == field.shape && next.dtype == field.dtype && (!next.bits || field.bits) &&
         (next.stack == 0 || next.stack == field.stack);
}

}  // namespace

Layout::Layout(const Spec& spec) {
  for (const Field& field : spec.fields()) places.push_back(PlaceOf(field));
  std::vector<bool> paired(spec.size());
  for (size_t i = 0; i < spec.size(); ++i) {
    const std::optional<size_t> next = spec.Find(fields::kNextPrefix + spec[i].name);
    if (!next || paired[i] || paired[*next] || !Inherits(spec[*next], spec[i])) continue;
    paired[i] = paired[*next] = true;
    if (places[i].frames > 1 || places[i].frame_bytes > kMostUnshared) {
      places[i].pool = pools.size();
      pools.push_back({i, next, 2 * places[i].frames});
    }
    places[*next] = places[i];
  }
  for (size_t i = 0; i < spec.size(); ++i) {
    Place& place = places[i];
    if (!place.pool && place.frames > 1) {
      place.pool = pools.size();
      pools.push_back({i, std::nullopt, place.frames});
    }
    place.offset = row_bytes;
    row_bytes += place.pool ? place.frames * FramePool::kIndexBytes : place.frame_bytes;
  }
}

absl::StatusOr<StoredColumns> StoredColumns::Encode(const Spec& spec, const Layout& layout,
                                                    const Rows& rows) {
  StoredColumns stored;
  stored.given_ = rows.columns;
  for (size_t i = 0; i < spec.size(); ++i) {
    const Layout::Place& place = layout.places[i];
    if (!place.bits) continue;
    if (stored.encoded_.empty()) stored.encoded_.assign(rows.columns.begin(), rows.columns.end());
    std::byte* to = stored.bits_.emplace_back(rows.count * place.stored_bytes()).data();
    stored.encoded_[i] = {to, place.stored_bytes()};
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t frame = 0; frame < place.frames; ++frame, to += place.frame_bytes) {
        if (!PackBits(rows.columns[i][row] + frame * place.plain_frame_bytes(),
                      place.frame_elements, place.dtype, to)) {
          return FieldError(spec[i].name, "is kept as bits, but row ", row,
                            " holds a value other than 0 and 1");
        }
      }
    }
  }
  return stored;
}

}  // namespace rollpack
