// How a replay buffer is set up, and what it counts. docs/replay.md has examples of each part.
#ifndef ROLLPACK_REPLAY_OPTIONS_H_
#define ROLLPACK_REPLAY_OPTIONS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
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
// As Uniform, but draws in proportion to (priority + epsilon)^alpha. A window has the priority of
// its first row. An importance weight is probability^-beta, divided by the largest such value in
// the buffer.
struct Prioritized {
  double alpha = 0.6;
  double beta = 0.4;
  double epsilon = 1e-6;
  // If `beta_batches` is above 0, beta moves linearly to `final_beta` over that many batches.
  double final_beta = 1;
  int64_t beta_batches = 0;

  bool operator==(const Prioritized&) const = default;
};
// Draws without replacement: each window once, in random order, and then all of them again. A new
// window joins the current epoch.
struct Epochs {
  bool operator==(const Epochs&) const = default;
};
// As Uniform, but only among the newest `rows` windows.
struct Recent {
  int64_t rows = 0;

  bool operator==(const Recent&) const = default;
};
using SamplerOptions = std::variant<Uniform, Fifo, Prioritized, Epochs, Recent>;

// Which row makes way for a new one. A queue has its own rule.
enum class EvictionRule : uint8_t {
  kOldest,
  kReservoir,  // Keeps a uniform sample of all rows that were ever added. It allows no window.
};

// Cuts each stream into pieces of `length` rows, across episode ends. Fields come out as
// [batch, length, ...].
struct Rollout {
  int64_t length = 0;

  bool operator==(const Rollout&) const = default;
};
// Sums the discounted `reward` over up to `n` steps of one episode, and adds the field `discount`:
// gamma^steps, or 0 after termination. `next_X`, `terminated` and `truncated` come from the last
// step, and all other fields from the first step.
struct NStep {
  int64_t n = 0;
  double gamma = 0.99;

  bool operator==(const NStep&) const = default;
};
// A sequence starts at an episode's first row and then every `stride` rows, and never crosses the
// episode's end. Fields come out as [batch, length, ...], padded with zeros, and `valid` marks the
// real rows.
struct Sequence {
  int64_t length = 0;
  int64_t stride = length;
  // This many earlier rows of the episode come first, so that the time axis has burn_in + length
  // entries. They are padding where the episode or the buffer has no such rows.
  int64_t burn_in = 0;

  bool operator==(const Sequence&) const = default;
};
// Hindsight experience replay, with the "future" strategy (Andrychowicz et al., 2017). In `goals`
// of every goals + 1 draws, the desired goal is replaced by a goal that was achieved at this step
// or a later one of the episode, within `horizon` steps. The batch gains the field `relabeled`. The
// reward of a relabeled row is NaN, for the caller to compute.
struct Hindsight {
  int64_t goals = 4;
  int64_t horizon = 1000;

  bool operator==(const Hindsight&) const = default;
};
// With no window, each row stands alone. An episode ends where one of its end flags is set.
using WindowOptions = std::variant<std::monostate, Rollout, NStep, Sequence, Hindsight>;

// The field that has each role, where its name does not say so. docs/replay.md lists the roles and
// the names that are known. An empty name says that no field has the role.
using Roles = std::map<std::string, std::string>;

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
  // Chooses kStaged for the CPU and for a queue. Otherwise chooses kResident if the store takes at
  // most a quarter of the device's free memory. Failing that, chooses kMapped for rows of 1 KiB or
  // more and for batches of up to 512 rows, and kStaged for the rest.
  kAuto,
  kStaged,    // Host threads gather the rows into pinned memory, and one copy sends them.
  kMapped,    // A GPU kernel reads the rows straight from the pinned store in host memory.
  kResident,  // Each row is copied once, to a mirror of the store in the device's memory.
};
// "auto", "staged", "mapped" or "resident".
const char* NameOf(Route route);
absl::StatusOr<Route> ParseRoute(std::string_view name);

struct ReplayOptions {
  // In rows.
  int64_t capacity = 0;
  // A field `next_X` of the same type as `X` is stored in the same way as `X`. If the field is
  // stacked or over 128 bytes, a value of `next_X` that equals `X` in the stream's next row is
  // stored only once.
  Spec spec = {};
  // Whether `spec` is incomplete, and ReplayBuffer::SetFields will supply all the fields later.
  bool fields_follow = false;
  SamplerOptions sampler = {};
  WindowOptions window = {};
  std::optional<RateLimit> limiter = std::nullopt;
  // Where batches go. Null is the CPU.
  std::shared_ptr<Device> device = nullptr;
  uint64_t seed = 0;
  Route route = Route::kAuto;
  // The most threads that gather a large batch, including the caller's. 0 means half the cores,
  // clamped to between 2 and 8.
  int64_t gather_threads = 0;
  EvictionRule eviction = EvictionRule::kOldest;
  Roles roles = {};
  // If set, the rows live in a nameless file in this folder, and may exceed the machine's memory.
  std::filesystem::path path = {};
  // Makes room for `capacity` rows even if they share no frame, as in shuffled data.
  bool reserve_frames = false;
};

// A buffer's counts, in rows unless the name says otherwise. At all times,
//   added = size + evicted + delivered + stalled + unfinished + skipped + removed.
struct ReplayStats {
  int64_t size = 0;
  int64_t added = 0;
  int64_t evicted = 0;     // Removed to make room for newer rows.
  int64_t delivered = 0;   // Left a queue in a batch.
  int64_t stalled = 0;     // Dropped from a full queue while their window was incomplete.
  int64_t unfinished = 0;  // Dropped from a queue when their stream closed.
  int64_t skipped = 0;     // Dropped from a queue, as they lay between two sequences.
  int64_t windows_ready = 0;
  int64_t windows_completed = 0;
  int64_t windows_sampled = 0;
  int64_t stale_updates = 0;  // Updates for rows that had left the buffer.
  int64_t batches = 0;
  int64_t batch_transfers = 0;  // Copies issued to the device for sampled batches.
  int64_t batch_bytes = 0;      // Bytes sent to the device for sampled batches.
  int64_t bytes = 0;            // The memory that the stored rows take up.
  int64_t arriving = 0;         // On their way from a device, and not yet counted as added.
  int64_t refused_calls = 0;    // Adds and updates from a device whose values were bad.
  Route route = Route::kAuto;   // The latest batch's route. Before any, a small batch's.
  int64_t get_transfers = 0;    // Copies issued to the device for calls of Get.
  int64_t removed = 0;          // By Remove or Clear.
  int64_t evicted_early = 0;    // Of `evicted`, those that left because the frames ran out.
  int64_t undrawable = 0;       // Of `size`, those that no ready window delivers.
  // Priorities that had no effect, because their rows lie inside a window and do not start it.
  int64_t ignored_priorities = 0;
  int64_t next_id = 0;  // Every id that has been given out is lower.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_OPTIONS_H_
