// What a server's thread needs in order to use a buffer without ever waiting for it.
#ifndef ROLLPACK_REPLAY_POLLING_H_
#define ROLLPACK_REPLAY_POLLING_H_

#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <unordered_set>

#include "rollpack/replay_buffer.h"
#include "rollpack/schema/sampling_mass.h"

namespace rollpack {

// The timeout for a caller that will try again later. A call with this timeout never waits for the
// device, nor for downloads that AddFrom or UpdatePrioritiesFrom have started.
inline constexpr Timeout kPoll = std::chrono::duration<double>(-std::numeric_limits<double>::max());

// A buffer's internal operations for such a caller. Use each object from one thread.
class PolledBuffer {
 public:
  explicit PolledBuffer(ReplayBuffer& buffer) : buffer_(buffer) {}

  ReplayBuffer& get() const { return buffer_; }

  // Tells the buffer that the caller is polling for a sample of this size, or for none if it is 0.
  // A queue that can never fill the sample then rejects adds instead of hanging.
  void SetSampleSize(int64_t size);

  // The two halves of ReplayBuffer::Sample. A queue's rows stay in the buffer until Deliver, and
  // can be drawn again after PutBack. One of those must follow each Fetch.
  absl::StatusOr<Batch> Fetch(int64_t size, std::optional<double> beta,
                              Timeout timeout = std::chrono::seconds(0)) const {
    return buffer_.Fetch(size, beta, timeout, {});
  }
  absl::Status Deliver(const Batch& batch, Stream stream = nullptr) const {
    return buffer_.Deliver(batch, stream);
  }
  void PutBack(const Batch& batch) const { buffer_.PutBack(batch); }

  // For a caller that fills a batch of `size` from several buffers. Fails as a sample of that size
  // would, if this buffer could never fill one.
  absl::StatusOr<SamplingMass> Mass(int64_t size, std::optional<double> beta) const;
  // Whether the buffer has a window or shared frames. Fields that are not known yet do not count.
  bool follows_streams() const;
  bool is_queue() const;

  // Removes from `streams` those that have no unfinished window, and so need not be closed.
  void KeepUnfinished(std::unordered_set<int64_t>& streams) const;

 private:
  ReplayBuffer& buffer_;
  int64_t sample_size_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_POLLING_H_
