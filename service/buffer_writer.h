// One client's Inserts and Updates, from their arrival to their acknowledgement.
#ifndef ROLLPACK_SERVICE_BUFFER_WRITER_H_
#define ROLLPACK_SERVICE_BUFFER_WRITER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_set>
#include <vector>

#include <zmq.hpp>

#include "rollpack/replay_buffer.h"
#include "schema/messages.h"
#include "service/held_write.h"

namespace rollpack {

// Applies them in order. The buffer's receipts keep an Insert that comes again from being stored
// twice. Single-threaded.
class BufferWriter {
 public:
  explicit BufferWriter(uint64_t client) : client_(client) {}

  // Each fails if the client breaks the protocol.
  absl::Status Hold(const Insert& insert, zmq::message_t block);
  absl::Status Hold(const Update& update);
  size_t held() const { return held_.size(); }
  // Drops what is held, which the client will send again.
  void Disconnect();

  // Goes on until the buffer has no room. Returns what to tell the client, if anything was done.
  std::optional<Ack> Apply(ReplayBuffer& buffer);
  // Ends the client's streams. If it has `left`, the buffer forgets its receipt too.
  void Close(ReplayBuffer& buffer, bool left);

 private:
  absl::Status Hold(HeldWrite write);
  absl::Status Store(const HeldWrite& write, ReplayBuffer& buffer);
  void NoteStreams(const HeldWrite& write, ReplayBuffer& buffer);

  uint64_t client_;
  std::deque<HeldWrite> held_;
  int64_t held_bytes_ = 0;
  std::optional<uint64_t> next_sequence_;  // A connection's first write may have any.
  Ack ack_;
  bool was_repeated_ = false;  // Since the last Ack.
  Spec stored_;                // The buffer's fields, once it has them all.
  // The streams that may be open. When `recent_` is full, those only in `older_` are closed.
  std::unordered_set<int64_t> recent_;
  std::unordered_set<int64_t> older_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_BUFFER_WRITER_H_
