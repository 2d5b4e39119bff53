// One client's Inserts and Updates, from their arrival to their acknowledgement.
#ifndef ROLLPACK_SERVICE_SERVE_BUFFER_WRITER_H_
#define ROLLPACK_SERVICE_SERVE_BUFFER_WRITER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_set>
#include <vector>

#include <zmq.hpp>

#include "rollpack/replay/polling.h"
#include "rollpack/replay_buffer.h"
#include "rollpack/schema/messages.h"
#include "rollpack/service/pending_write.h"
#include "service/serve/apply_write.h"
#include "service/serve/journal.h"

namespace rollpack {

// Applies the writes in order. The buffer keeps a receipt of each client's latest Insert, so a
// resent Insert is not stored twice. Single-threaded.
class BufferWriter {
 public:
  BufferWriter(uint64_t client, int64_t max_writes) : client_(client), max_writes_(max_writes) {}

  // Each fails if the client breaks the protocol.
  absl::Status Enqueue(const Insert& insert, zmq::message_t block);
  absl::Status Enqueue(const Update& update);
  size_t pending() const { return pending_.size(); }
  // Drops the pending writes, which the client resends when it reconnects.
  void Disconnect();

  // Makes Apply acknowledge each write received so far as soon as it has been applied.
  void WantAck() { wants_ack_through_ = next_sequence_.value_or(1) - 1; }
  // The Ack of the applied writes that Apply has not acknowledged yet, if there are any.
  std::optional<Ack> TakeAck();

  // Applies pending writes until the buffer has no room or refuses a write. Returns the Ack to
  // send, or nothing if no Ack is due.
  std::optional<Ack> Apply(const PolledBuffer& polled, Journal& journal);
  // Makes Close leave the client's streams alone.
  void KeepStreamsOpen() { keeps_streams_open_ = true; }
  // Closes the client's streams. If the client said Goodbye (`left`), the buffer also forgets the
  // client's receipt.
  void Close(ReplayBuffer& buffer, Journal& journal, bool left);

 private:
  absl::Status Enqueue(PendingWrite write);
  void TrackOpenStreams(const PendingWrite& write, const PolledBuffer& buffer,
                        std::unordered_set<int64_t>& streams);

  uint64_t client_;
  int64_t max_writes_;
  std::deque<PendingWrite> pending_;
  int64_t pending_bytes_ = 0;
  // Empty until a connection's first write, which may have any sequence number.
  std::optional<uint64_t> next_sequence_;
  Ack ack_;
  uint64_t acknowledged_ = 0;  // The sequence number in the last Ack that was sent.
  uint64_t wants_ack_through_ = 0;
  bool was_repeated_ = false;  // Whether an already applied write was resent since the last Ack.
  WriteApplier applier_;
  bool keeps_streams_open_ = false;
  // Finished streams are weeded out of the client's open streams when there are this many.
  size_t weed_at_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_BUFFER_WRITER_H_
