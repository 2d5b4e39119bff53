// How a replay buffer is set up, and what it counts. docs/replay.md has examples of each part.
#ifndef ROLLPACK_REPLAY_OPTIONS_H_
#define ROLLPACK_REPLAY_OPTIONS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>

#include <absl/status/statusor.h>

#include "rollpack/device.h"
#include "rollpack/spec.h"

namespace rollpack {

// Draws windows with replacement, all equally likely. A full buffer evicts its oldest rows.
struct Uniform {
  bool operator==(const Uniform&) const = default;
};
// Delivers each window once, in order of completion. A full buffer makes Add wait.
struct Fifo {
  bool operator==(const Fifo&) const = default;
};
// As Uniform, but in proportion to (priority + epsilon)^alpha. A window has its first row's.
// Weights are probability^-beta, over the largest such value in the buffer.
struct Prioritized {
  double alpha = 0.6;
  double beta = 0.4;
  double epsilon = 1e-6;

  bool operator==(const Prioritized&) const = default;
};
using SamplerOptions = std::variant<Uniform, Fifo, Prioritized>;

// Cuts each stream into pieces of `length` rows, across episode ends. Fields come out as
// [batch, length, ...].
struct Rollout {
  int64_t length = 0;

  bool operator==(const Rollout&) const = default;
};
// Sums `reward` over up to `n` steps of one episode, and adds `discount`: gamma^steps, or 0 after
// termination. `next_X`, `terminated` and `truncated` are the last step's, the rest the first's.
struct NStep {
  int64_t n = 0;
  double gamma = 0.99;

  bool operator==(const NStep&) const = default;
};
// Starts at an episode's first row and every `stride` rows, and stays in that episode. Fields come
// out as [batch, length, ...], padded with zeros, and `valid` marks the real rows.
struct Sequence {
  int64_t length = 0;
  int64_t stride = length;

  bool operator==(const Sequence&) const = default;
};
// With no window, each row stands alone. An episode ends where `terminated` or `truncated` is set.
using WindowOptions = std::variant<std::monostate, Rollout, NStep, Sequence>;

// Makes whichever side is ahead wait. Once `min_size` windows are ready,
//   rows added * samples_per_insert - windows sampled
// stays within `tolerance` of min_size * samples_per_insert. Until then only samples wait.
struct RateLimit {
  double samples_per_insert = 0;
  int64_t min_size = 0;
  double tolerance = 0;
};

// How batches reach the device. All routes give the same bytes.
enum class Route : uint8_t {
  // Staged for the CPU and for a queue. Otherwise resident if the store takes at most a quarter of
  // the device's free memory, mapped for rows of 1 KiB or batches of up to 512 rows, and else
  // staged.
  kAuto,
  kStaged,    // Host threads gather the rows into pinned memory, and one copy sends them.
  kMapped,    // A kernel reads the rows from the pinned store, across the link.
  kResident,  // Each row is copied once, to a mirror of the store in the device's memory.
};
// "auto", "staged", "mapped" or "resident".
const char* NameOf(Route route);
absl::StatusOr<Route> ParseRoute(std::string_view name);

struct ReplayOptions {
  // In rows.
  int64_t capacity = 0;
  // A field `next_X` of the same type as `X` is kept the same way. If it is over 128 bytes or
  // stacked, it is kept once where it equals the stream's next `X`.
  Spec spec = {};
  // Whether `spec` is only what is known so far, and ReplayBuffer::SetFields will complete it.
  bool fields_follow = false;
  SamplerOptions sampler = {};
  WindowOptions window = {};
  std::optional<RateLimit> limiter = std::nullopt;
  // Where batches go. Null is the CPU.
  std::shared_ptr<Device> device = nullptr;
  uint64_t seed = 0;
  Route route = Route::kAuto;
  // The most threads that gather a large batch, the caller's included. 0 is half the cores, from 2
  // to 8.
  int64_t gather_threads = 0;
};

// In rows unless named otherwise.
// added = size + evicted + delivered + stalled + unfinished + skipped.
struct ReplayStats {
  int64_t size = 0;
  int64_t added = 0;
  int64_t evicted = 0;     // Gave way to newer rows.
  int64_t delivered = 0;   // Left a queue in a batch.
  int64_t stalled = 0;     // Dropped from a full queue, where they waited for their window.
  int64_t unfinished = 0;  // Dropped from a queue when their stream closed.
  int64_t skipped = 0;     // Dropped from a queue, as they lay between two sequences.
  int64_t windows_ready = 0;
  int64_t windows_completed = 0;
  int64_t windows_sampled = 0;
  int64_t stale_updates = 0;  // Priorities that came for rows that had gone.
  int64_t batches = 0;
  int64_t batch_transfers = 0;  // Copies issued to the device for them.
  int64_t batch_bytes = 0;      // What crossed to the device for them.
  int64_t bytes = 0;            // What the rows now held take up.
  int64_t arriving = 0;         // On their way from a device, and not yet counted as added.
  int64_t refused_calls = 0;    // Adds and updates from a device whose values were bad.
  Route route = Route::kAuto;   // Of the latest batch, or else of a small one.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_OPTIONS_H_
