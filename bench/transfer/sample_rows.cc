#include "bench/transfer/sample_rows.h"

#include <algorithm>
#include <cstring>

#include "replay/encoding/bits.h"
#include "replay/store/row_layout.h"
#include "rollpack/replay/random.h"
#include "rollpack/schema/status.h"

namespace rollpack {

SampleRows::SampleRows(const Spec& spec, double density)
    : spec_(spec),
      period_(std::clamp<int64_t>((int64_t{64} << 20) / spec.row_bytes(), 2, 1021)),
      values_(spec.size()),
      columns_(spec.size()) {
  const RowLayout layout(spec);
  Random random;
  for (size_t i = 0; i < spec.size(); ++i) {
    const RowLayout::StoredField& stored = layout.fields[i];
    const int64_t size = SizeOf(stored.dtype);
    values_[i].resize((period_ + stored.frames) * stored.plain_frame_bytes());
    for (int64_t at = 0; at < std::ssize(values_[i]); at += size) {
      uint64_t value = random.Next() & (stored.dtype == DType::kBool ? 1 : UINT64_MAX);
      if (!stored.is_plain) value = random.Unit() < density ? PatternOfOne(stored.dtype) : 0;
      std::memcpy(&values_[i][at], &value, size);
    }
    columns_[i] = {values_[i].data(), stored.plain_frame_bytes()};
  }
  for (const RowLayout::Pool& pool : layout.pools) {
    const Column column = columns_[pool.field];
    if (pool.next_field) columns_[*pool.next_field] = {column[1], column.stride};
  }
}

void SampleRows::Write(size_t field, int64_t count, std::byte* to) const {
  const int64_t bytes = spec_[field].bytes();
  for (int64_t row = 0; row < count; ++row) std::memcpy(to + row * bytes, Value(field, row), bytes);
}

absl::Status SampleRows::AddTo(ReplayBuffer& buffer, int64_t count) const {
  const int64_t stream = 0;
  for (; count > 0; count -= period_) {
    RETURN_IF_ERROR(buffer.Add({std::min(count, period_), columns_, {&stream, 1}}));
  }
  return absl::OkStatus();
}

absl::Status SampleRows::Check(Device& device, Stream stream,
                               std::span<const std::byte* const> arrays,
                               std::span<const int64_t> rows) const {
  for (size_t i = 0; i < spec_.size(); ++i) {
    const int64_t bytes = spec_[i].bytes();
    std::vector<std::byte> got(rows.size() * bytes);
    RETURN_IF_ERROR(device.Copy(got.data(), arrays[i], std::ssize(got), stream));
    RETURN_IF_ERROR(device.Synchronize(stream));
    for (size_t row = 0; row < rows.size(); ++row) {
      if (std::memcmp(&got[row * bytes], Value(i, rows[row]), bytes) == 0) continue;
      return absl::DataLossError(Quote(spec_[i].name) + " arrived with other bytes");
    }
  }
  return absl::OkStatus();
}

absl::Status SampleRows::Check(const Batch& batch, Stream stream) const {
  std::vector<const std::byte*> arrays(spec_.size());
  for (size_t i = 0; i < spec_.size(); ++i) arrays[i] = batch.block().data(i);
  return Check(*batch.block().device(), stream, arrays, batch.ids());
}

}  // namespace rollpack
