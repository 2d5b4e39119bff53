#include "service/serve/apply_write.h"

#include <vector>

#include "rollpack/replay/polling.h"
#include "rollpack/schema/block_layout.h"
#include "rollpack/schema/status.h"
#include "service/serve/complete_fields.h"
#include "service/server/stream_numbers.h"

namespace rollpack {
namespace {

// Skips the ids that the buffer has not assigned yet. A client can hold such ids if the server was
// restored from an earlier save.
absl::Status UpdateKnownPriorities(std::span<const int64_t> ids, std::span<const double> priorities,
                                   ReplayBuffer& buffer) {
  if (priorities.size() != ids.size() && priorities.size() != 1) {
    return Invalid("priorities: got ", priorities.size(), " for ", ids.size(), " ids");
  }
  const int64_t given = buffer.stats().next_id;
  std::vector<int64_t> known;
  std::vector<double> values;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] >= given) continue;
    known.push_back(ids[i]);
    values.push_back(priorities[priorities.size() == 1 ? 0 : i]);
  }
  return known.empty() ? absl::OkStatus() : buffer.UpdatePriorities(known, values, kPoll);
}

// The block's arrays, in the order of the `wanted` fields. With `may_lack`, a field that the block
// does not have gets an empty column.
absl::StatusOr<std::vector<Column>> ColumnsOf(const zmq::message_t& block, const Spec& given,
                                              int64_t rows, const Spec& wanted,
                                              bool may_lack = false) {
  for (const Field& field : given.fields()) {
    if (!wanted.Find(field.name)) return FieldError(field.name, "is not one of the buffer's");
  }
  const std::vector<int64_t> offsets = BlockOffsets(given, rows);
  std::vector<Column> columns;
  for (const Field& field : wanted.fields()) {
    const std::optional<size_t> own = given.Find(field.name);
    if (!own && may_lack) {
      columns.emplace_back();
      continue;
    }
    if (!own) return FieldError(field.name, "is missing");
    if (given[*own].dtype != field.dtype || given[*own].shape != field.shape) {
      return FieldError(field.name, "got ", given[*own].TypeString(), ", expected ",
                        field.TypeString());
    }
    columns.push_back({block.data<std::byte>() + offsets[*own], field.bytes()});
  }
  return columns;
}

// An id that the buffer has not assigned yet is refused, since the caller's values would be lost.
absl::Status Rewrite(const PendingWrite& write, ReplayBuffer& buffer) {
  ASSIGN_OR_RETURN(const auto columns, ColumnsOf(write.block, write.fields, write.rows,
                                                 buffer.options().spec, /*may_lack=*/true));
  return buffer.Update(write.streams_or_ids, columns, kPoll);
}

}  // namespace

absl::Status WriteApplier::Apply(uint64_t client, const PendingWrite& write, ReplayBuffer& buffer) {
  if (write.adds_rows()) return Store(client, write, buffer);
  return write.rewrites ? Rewrite(write, buffer)
                        : UpdateKnownPriorities(write.streams_or_ids, write.priorities, buffer);
}

absl::Status WriteApplier::Store(uint64_t client, const PendingWrite& write, ReplayBuffer& buffer) {
  const int64_t default_stream = PrivateStream(client, 0);
  Rows rows = {write.rows, {}, write.streams_or_ids, write.priorities, {client, write.sequence}};
  if (write.streams_or_ids.empty() && write.rows == 1) rows.streams = {&default_stream, 1};
  if (buffer_spec_.size() == 0) {
    ASSIGN_OR_RETURN(const auto own,
                     ColumnsOf(write.block, write.fields, write.rows, write.fields));
    rows.columns = own;
    RETURN_IF_ERROR(CompleteFields(buffer, write.fields, &rows));
    buffer_spec_ = buffer.options().spec;
  }
  ASSIGN_OR_RETURN(const auto columns,
                   ColumnsOf(write.block, write.fields, write.rows, buffer_spec_));
  rows.columns = columns;
  return buffer.Add(rows, kPoll);
}

}  // namespace rollpack
