#include "service/serve/buffer_writer.h"

#include <utility>

#include "rollpack/replay/polling.h"
#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"
#include "service/server/stream_numbers.h"

namespace rollpack {
namespace {

void CloseStreams(uint64_t client, std::span<const int64_t> streams, ReplayBuffer& buffer,
                  Journal& journal) {
  for (const int64_t stream : streams) buffer.CloseHostStream(stream);
  if (!streams.empty()) journal.OnStreamsClosed(client, streams);
}

}  // namespace

absl::Status BufferWriter::Enqueue(const Insert& insert, zmq::message_t block) {
  RETURN_IF_ERROR(CheckBlock(insert.fields, insert.rows, block.size()));
  RETURN_IF_ERROR(CheckWriteRows(insert.rows));
  PendingWrite write = PendingWrite::Of(insert, std::move(block));
  if (!write.rewrites) {
    for (int64_t& stream : write.streams_or_ids) stream = PrivateStream(client_, stream);
  }
  if (!insert.ack_may_wait) wants_ack_through_ = insert.sequence;
  return Enqueue(std::move(write));
}

absl::Status BufferWriter::Enqueue(const Update& update) {
  RETURN_IF_ERROR(CheckWriteRows(std::ssize(update.ids)));
  wants_ack_through_ = update.sequence;
  return Enqueue(PendingWrite::Of(update));
}

absl::Status BufferWriter::Enqueue(PendingWrite write) {
  if (write.sequence == 0 || write.sequence > next_sequence_.value_or(write.sequence)) {
    return Invalid("got sequence ", write.sequence, ", expected ", next_sequence_.value_or(1));
  }
  next_sequence_ = std::max(next_sequence_.value_or(0), write.sequence + 1);
  // A resent write that was already applied does not count against flow control, because an Ack may
  // have returned its credit to the client already.
  if (write.sequence <= ack_.sequence) {
    was_repeated_ = true;
    return absl::OkStatus();
  }
  if (!pending_.empty() &&
      (std::ssize(pending_) >= max_writes_ || pending_bytes_ + write.bytes() > kMaxBytesInFlight)) {
    return Invalid("the limit is ", max_writes_, " writes or ", kMaxBytesInFlight,
                   " bytes in flight");
  }
  pending_bytes_ += write.bytes();
  pending_.push_back(std::move(write));
  return absl::OkStatus();
}

void BufferWriter::Disconnect() {
  pending_.clear();
  pending_bytes_ = 0;
  next_sequence_.reset();
}

void BufferWriter::TrackOpenStreams(const PendingWrite& write, const PolledBuffer& buffer,
                                    std::unordered_set<int64_t>& streams) {
  constexpr size_t kAlwaysKept = 1 << 16;
  if (streams.size() >= weed_at_) {
    buffer.KeepUnfinished(streams);
    weed_at_ = 2 * streams.size() + kAlwaysKept;
  }
  if (write.streams_or_ids.empty()) streams.insert(PrivateStream(client_, 0));
  // If memory runs out, this set is freed, which leaves enough to refuse the write.
  std::unordered_set<int64_t> added;
  for (const int64_t stream : write.streams_or_ids) {
    if (!streams.contains(stream)) added.insert(stream);
  }
  streams.merge(added);
}

std::optional<Ack> BufferWriter::Apply(const PolledBuffer& polled, Journal& journal) {
  ReplayBuffer& buffer = polled.get();
  // An Ack can report only one refused write, so the loop stops at the first refusal.
  for (bool refused = false; !pending_.empty() && !refused && !journal.is_behind();
       pending_.pop_front()) {
    PendingWrite& write = pending_.front();
    const bool is_new = write.sequence > ack_.sequence;
    const absl::Status applied = CatchOutOfMemory("this write", [&] {
      if (is_new && write.adds_rows())
        TrackOpenStreams(write, polled, journal.clients().open_streams[client_]);
      return is_new ? applier_.Apply(client_, write, buffer) : absl::OkStatus();
    });
    if (absl::IsDeadlineExceeded(applied)) break;
    pending_bytes_ -= write.bytes();
    ack_.sequence = std::max(ack_.sequence, write.sequence);
    if (applied.ok() && is_new) journal.OnWrite(client_, write);
    if (applied.ok()) continue;
    refused = true;
    ack_.refused = write.sequence;
    ack_.fault = applied;
    if (!write.adds_rows()) continue;
    // The refused rows leave a gap in their streams. Closing the streams keeps windows from
    // spanning the gap.
    if (write.streams_or_ids.empty()) write.streams_or_ids = {PrivateStream(client_, 0)};
    CloseStreams(client_, write.streams_or_ids, buffer, journal);
  }
  const bool is_due = was_repeated_ || !pending_.empty() ||
                      acknowledged_ < std::max(wants_ack_through_, ack_.refused) ||
                      ack_.sequence - acknowledged_ >= kMaxWritesInAnAck;
  return is_due ? TakeAck() : std::nullopt;
}

std::optional<Ack> BufferWriter::TakeAck() {
  if (!std::exchange(was_repeated_, false) && acknowledged_ == ack_.sequence) return std::nullopt;
  acknowledged_ = ack_.sequence;
  return ack_;
}

void BufferWriter::Close(ReplayBuffer& buffer, Journal& journal, bool left) {
  if (keeps_streams_open_) return;
  if (const auto open = journal.clients().open_streams.extract(client_))
    CloseStreams(client_, std::vector(open.mapped().begin(), open.mapped().end()), buffer, journal);
  if (!left) return;
  buffer.ForgetWriter(client_);
  journal.clients().taken.Forget(client_);
  journal.OnClientLeft(client_);
}

}  // namespace rollpack
