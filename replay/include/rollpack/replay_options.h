// How a replay buffer is set up, and what it counts.
#ifndef ROLLPACK_REPLAY_OPTIONS_H_
#define ROLLPACK_REPLAY_OPTIONS_H_

#include <cstdint>
#include <memory>
#include <variant>

#include "rollpack/device.h"
#include "rollpack/spec.h"

namespace rollpack {

// Draws windows with replacement, all equally likely. A full buffer evicts its oldest rows.
struct Uniform {};
// Delivers each window once, in order of completion. A full buffer makes Add wait.
struct Fifo {};
using SamplerOptions = std::variant<Uniform, Fifo>;

// Cuts each stream into pieces of `length` rows, across episode ends. Fields come out as
// [batch, length, ...].
struct Rollout {
  int64_t length = 0;
};
// With no window, each row stands alone.
using WindowOptions = std::variant<std::monostate, Rollout>;

struct ReplayOptions {
  // In rows.
  int64_t capacity = 0;
  // A field `next_X` beside `X` is stored once where it equals the stream's next `X`.
  Spec spec = {};
  SamplerOptions sampler = {};
  WindowOptions window = {};
  // Where batches go. Null is the CPU.
  std::shared_ptr<Device> device = nullptr;
  uint64_t seed = 0;
};

// In rows unless named otherwise. added = size + evicted + delivered + stalled + unfinished.
struct ReplayStats {
  int64_t size = 0;
  int64_t added = 0;
  int64_t evicted = 0;     // Gave way to newer rows.
  int64_t delivered = 0;   // Left a queue in a batch.
  int64_t stalled = 0;     // Dropped from a full queue, where they waited for their window.
  int64_t unfinished = 0;  // Dropped from a queue when their stream closed.
  int64_t windows_ready = 0;
  int64_t windows_completed = 0;
  int64_t batches = 0;
  int64_t batch_transfers = 0;  // Copies issued to the device.
  int64_t bytes = 0;            // What the rows now held take up.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_OPTIONS_H_
