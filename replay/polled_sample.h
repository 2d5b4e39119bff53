// A sample that its caller polls for, and so never waits for.
#ifndef ROLLPACK_REPLAY_POLLED_SAMPLE_H_
#define ROLLPACK_REPLAY_POLLED_SAMPLE_H_

#include <cstdint>
#include <mutex>
#include <utility>

#include "replay/buffer_state.h"

namespace rollpack {

// Counts as waiting, so that a queue which can never fill it refuses rows. Serves one thread and
// one buffer.
class PolledSample {
 public:
  // 0 for none.
  void SetSize(ReplayBuffer& buffer, int64_t size) {
    if (size == size_) return;
    ReplayBuffer::State& state = *buffer.state_;
    const std::lock_guard lock(state.mutex);
    if (const int64_t before = std::exchange(size_, size)) state.waiting_sizes.extract(before);
    if (size > 0) state.waiting_sizes.insert(size);
    state.can_add.notify_all();
  }

 private:
  int64_t size_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_POLLED_SAMPLE_H_
