// What a write-ahead log needs in order to bring a loaded buffer up to date.
#ifndef ROLLPACK_REPLAY_RECOVERY_H_
#define ROLLPACK_REPLAY_RECOVERY_H_

#include <cstdint>
#include <span>
#include <vector>

#include "rollpack/replay_buffer.h"

namespace rollpack {

// Nothing else may use the buffer meanwhile. A method that returns false has found that its
// argument is not of this buffer, which must then be thrown away.
class BufferRecovery {
 public:
  explicit BufferRecovery(ReplayBuffer& buffer) : buffer_(buffer) {}

  // A buffer file holds no open streams. ListStreams describes those of a buffer that is being
  // saved, and ReopenStreams continues them in the buffer that is loaded from that file.
  std::vector<int64_t> ListStreams() const;
  bool ReopenStreams(std::span<const int64_t> list);
  // Delivers a queue's windows, given by their ids, to nobody.
  bool RepeatDelivery(std::span<const int64_t> ids);
  // As ReplayBuffer::Diverge, but keeps the seed, by which a reservoir chooses.
  void DivergeDraws(uint64_t branch);
  // Sets the count that the limiter reads. A queue keeps its own count.
  void SetWindowsSampled(int64_t windows);

 private:
  Table* table() const;  // Null until the buffer has its fields.

  ReplayBuffer& buffer_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_RECOVERY_H_
