#include "service/buffer_writer.h"

#include <utility>

#include "schema/block_layout.h"
#include "schema/checks.h"
#include "schema/status.h"
#include "service/complete_fields.h"
#include "service/streams.h"

namespace rollpack {
namespace {

constexpr size_t kMaxOpenStreams = 1 << 16;

// A server that was restored from an earlier save has not given all the ids that a client holds.
absl::Status UpdateKnown(std::span<const int64_t> ids, std::span<const double> priorities,
                         ReplayBuffer& buffer) {
  if (priorities.size() != ids.size() && priorities.size() != 1) {
    return Invalid("priorities: got ", priorities.size(), " for ", ids.size(), " ids");
  }
  const int64_t given = buffer.stats().added;
  std::vector<int64_t> known;
  std::vector<double> values;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] >= given) continue;
    known.push_back(ids[i]);
    values.push_back(priorities[priorities.size() == 1 ? 0 : i]);
  }
  return known.empty() ? absl::OkStatus() : buffer.UpdatePriorities(known, values);
}

// The block's arrays, in the order of the `wanted` fields.
absl::StatusOr<std::vector<Column>> ColumnsOf(const zmq::message_t& block, const Spec& given,
                                              int64_t rows, const Spec& wanted) {
  for (const Field& field : given.fields()) {
    if (!wanted.Find(field.name)) return FieldError(field.name, "is not one of the buffer's");
  }
  const std::vector<int64_t> offsets = BlockOffsets(given, rows);
  std::vector<Column> columns;
  for (const Field& field : wanted.fields()) {
    const std::optional<size_t> own = given.Find(field.name);
    if (!own) return FieldError(field.name, "is missing");
    if (given[*own].dtype != field.dtype || given[*own].shape != field.shape) {
      return FieldError(field.name, "got ", given[*own].TypeString(), ", expected ",
                        field.TypeString());
    }
    columns.push_back({block.data<std::byte>() + offsets[*own], field.bytes()});
  }
  return columns;
}

}  // namespace

absl::Status BufferWriter::Hold(const Insert& insert, zmq::message_t block) {
  RETURN_IF_ERROR(CheckBlock(insert.fields, insert.rows, block.size()));
  RETURN_IF_ERROR(CheckWriteRows(insert.rows));
  HeldWrite write = {insert.sequence,
                     insert.fields,
                     insert.rows,
                     {insert.streams.begin(), insert.streams.end()},
                     {insert.priorities.begin(), insert.priorities.end()},
                     std::move(block)};
  for (int64_t& stream : write.numbers) stream = PrivateStream(client_, stream);
  return Hold(std::move(write));
}

absl::Status BufferWriter::Hold(const Update& update) {
  RETURN_IF_ERROR(CheckWriteRows(std::ssize(update.ids)));
  return Hold(HeldWrite{update.sequence,
                        {},
                        0,
                        {update.ids.begin(), update.ids.end()},
                        {update.priorities.begin(), update.priorities.end()},
                        {}});
}

absl::Status BufferWriter::Hold(HeldWrite write) {
  if (write.sequence == 0 || write.sequence > next_sequence_.value_or(write.sequence)) {
    return Invalid("got sequence ", write.sequence, ", expected ", next_sequence_.value_or(1));
  }
  next_sequence_ = std::max(next_sequence_.value_or(0), write.sequence + 1);
  // An Ack may have returned its credit already, so a write that comes again takes none.
  if (write.sequence <= ack_.sequence) {
    was_repeated_ = true;
    return absl::OkStatus();
  }
  if (!held_.empty() && (std::ssize(held_) >= kMaxWritesInFlight ||
                         held_bytes_ + write.bytes() > kMaxBytesInFlight)) {
    return Invalid("the limit is ", kMaxWritesInFlight, " writes or ", kMaxBytesInFlight,
                   " bytes in flight");
  }
  held_bytes_ += write.bytes();
  held_.push_back(std::move(write));
  return absl::OkStatus();
}

void BufferWriter::Disconnect() {
  held_.clear();
  held_bytes_ = 0;
  next_sequence_.reset();
}

absl::Status BufferWriter::Store(const HeldWrite& write, ReplayBuffer& buffer) {
  const int64_t only = PrivateStream(client_, 0);
  Rows rows = {write.rows, {}, write.numbers, write.priorities, {client_, write.sequence}};
  if (write.numbers.empty() && write.rows == 1) rows.streams = {&only, 1};
  if (stored_.size() == 0) {
    ASSIGN_OR_RETURN(const auto own,
                     ColumnsOf(write.block, write.fields, write.rows, write.fields));
    rows.columns = own;
    RETURN_IF_ERROR(CompleteFields(buffer, write.fields, &rows));
    stored_ = buffer.options().spec;
  }
  ASSIGN_OR_RETURN(const auto columns, ColumnsOf(write.block, write.fields, write.rows, stored_));
  rows.columns = columns;
  return buffer.Add(rows, std::chrono::seconds(0));
}

void BufferWriter::NoteStreams(const HeldWrite& write, ReplayBuffer& buffer) {
  if (write.numbers.empty()) recent_.insert(PrivateStream(client_, 0));
  recent_.insert(write.numbers.begin(), write.numbers.end());
  if (recent_.size() <= kMaxOpenStreams) return;
  for (const int64_t stream : older_) {
    if (!recent_.contains(stream)) buffer.CloseStream(stream);
  }
  older_ = std::exchange(recent_, {});
}

std::optional<Ack> BufferWriter::Apply(ReplayBuffer& buffer) {
  const size_t before = held_.size();
  // An Ack names one refusal, so none follows another.
  for (bool refused = false; !held_.empty() && !refused; held_.pop_front()) {
    const HeldWrite& write = held_.front();
    const bool is_insert = write.fields.size() > 0;
    const absl::Status applied = write.sequence <= ack_.sequence ? absl::OkStatus()
                                 : is_insert                     ? Store(write, buffer)
                                             : UpdateKnown(write.numbers, write.priorities, buffer);
    if (absl::IsDeadlineExceeded(applied)) break;
    held_bytes_ -= write.bytes();
    ack_.sequence = std::max(ack_.sequence, write.sequence);
    if (is_insert) NoteStreams(write, buffer);
    if (applied.ok()) continue;
    refused = true;
    ack_.refused = write.sequence;
    ack_.fault = applied;
    // The rows that follow must not join those before the gap.
    if (is_insert && write.numbers.empty()) buffer.CloseStream(PrivateStream(client_, 0));
    for (size_t i = 0; is_insert && i < write.numbers.size(); ++i)
      buffer.CloseStream(write.numbers[i]);
  }
  if (!std::exchange(was_repeated_, false) && held_.size() == before) return std::nullopt;
  return ack_;
}

void BufferWriter::Close(ReplayBuffer& buffer, bool left) {
  for (const auto* streams : {&recent_, &older_}) {
    for (const int64_t stream : *streams) buffer.CloseStream(stream);
  }
  if (left) buffer.ForgetWriter(client_);
}

}  // namespace rollpack
