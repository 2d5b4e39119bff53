#include "service/shards/join_rows.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "rollpack/schema/block_layout.h"
#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// With a constant for `bytes`, each copy is a single move.
template <typename Bytes>
void CopyValues(std::byte* to, std::span<const std::byte* const> arrays,
                std::span<const RowSource> sources, Bytes bytes) {
  for (const RowSource& source : sources) {
    std::memcpy(to, arrays[source.piece] + source.row * int64_t{bytes}, bytes);
    to += bytes;
  }
}

void CopyField(std::byte* to, std::span<const std::byte* const> arrays,
               std::span<const RowSource> sources, int64_t bytes) {
  switch (bytes) {
    case 1:
      return CopyValues(to, arrays, sources, std::integral_constant<int64_t, 1>());
    case 4:
      return CopyValues(to, arrays, sources, std::integral_constant<int64_t, 4>());
    case 8:
      return CopyValues(to, arrays, sources, std::integral_constant<int64_t, 8>());
    default:
      return CopyValues(to, arrays, sources, bytes);
  }
}

// Empty unless the batch has this field, with one value of `dtype` in each row.
template <typename T>
std::span<T> ExtraOf(BufferConnection::Answer& batch, const char* name, DType dtype) {
  const auto& [number, fields, rows, fault, mass] = batch.sampled;
  const std::optional<size_t> found = fields.Find(name);
  if (!found || fields[*found] != Field{name, {}, dtype}) return {};
  std::byte* const start = batch.block.data<std::byte>() + BlockOffsets(fields, rows)[*found];
  return {reinterpret_cast<T*>(start), static_cast<size_t>(rows)};
}

}  // namespace

BatchExtras::BatchExtras(BufferConnection::Answer& batch)
    : ids(ExtraOf<int64_t>(batch, "@ids", DType::kInt64)),
      probabilities(ExtraOf<double>(batch, "@probabilities", DType::kFloat64)),
      weights(ExtraOf<float>(batch, "@weights", DType::kFloat32)) {}

absl::StatusOr<BufferConnection::Answer> JoinRows(std::span<const Piece> pieces,
                                                  std::span<const RowSource> sources,
                                                  const Shards& shards) {
  const Spec& fields = pieces.front().answer.sampled.fields;
  std::vector<std::vector<int64_t>> piece_offsets;
  for (const auto& [shard, answer] : pieces) {
    if (answer.sampled.fields != fields) {
      return Invalid("the shards ", Quote(shards[pieces.front().shard].address()), " and ",
                     Quote(shards[shard].address()), " have different fields or windows");
    }
    piece_offsets.push_back(BlockOffsets(fields, answer.sampled.rows));
  }
  const int64_t rows = std::ssize(sources);
  ASSIGN_OR_RETURN(const int64_t block_bytes, BlockBytes(fields, rows));
  BufferConnection::Answer batch = {{.fields = fields, .rows = rows}, zmq::message_t(block_bytes)};
  std::byte* const block = batch.block.data<std::byte>();
  const std::vector<int64_t> offsets = BlockOffsets(fields, rows);
  std::vector<const std::byte*> arrays(pieces.size());
  for (size_t field = 0; field < fields.size(); ++field) {
    for (size_t i = 0; i < pieces.size(); ++i)
      arrays[i] = pieces[i].answer.block.data<std::byte>() + piece_offsets[i][field];
    const int64_t bytes = fields[field].bytes();
    CopyField(block + offsets[field], arrays, sources, bytes);
    std::fill(block + offsets[field] + rows * bytes, block + offsets[field + 1], std::byte{0});
  }
  const BatchExtras extras(batch);
  if (extras.ids.empty() || extras.probabilities.empty() || extras.weights.empty())
    return absl::InternalError("a shard sent a batch without ids, probabilities or weights");
  for (int64_t i = 0; i < rows; ++i)
    extras.ids[i] = GlobalId(extras.ids[i], pieces[sources[i].piece].shard, shards.size());
  return batch;
}

}  // namespace rollpack
