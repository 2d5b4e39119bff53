// Decides when rows leave the store, and so where new rows go.
#ifndef ROLLPACK_REPLAY_EVICTION_EVICTION_H_
#define ROLLPACK_REPLAY_EVICTION_EVICTION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <absl/status/status.h>

#include "replay/samplers/sampler.h"
#include "replay/store/ring.h"
#include "replay/store/store.h"
#include "replay/windows/window_coverage.h"
#include "replay/windows/window_tracker.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// The parts of a table that an eviction works on. They outlive it.
struct TableParts {
  Ring& ring;
  Store& store;
  WindowTracker& windows;
  WindowCoverage& coverage;
  Sampler& sampler;
  ReplayStats& counts;

  // Frees a row's slot and its frames.
  void Erase(int64_t slot) const {
    store.ReleaseFrames(slot);
    ring.Release(slot);
  }
  // As Erase, for a row that makes way for another, and whose window may be ready.
  void Evict(int64_t slot) const {
    if (coverage.is_on() && sampler.Contains(slot)) coverage.Remove(slot);
    sampler.Remove(slot, 1);
    Erase(slot);
    ++counts.evicted;
  }
};

// An eviction counts each row that leaves, under its reason. The buffer's lock guards it, but the
// two Check methods may be called without the lock.
class Eviction {
 public:
  enum class Room : uint8_t {
    kNow,
    kAfterSample,  // A sample of the wanted size can be drawn, and will make room.
    kNever,        // The add and the sample each wait for the other.
  };

  // Neighbouring slots that have been given to new rows. A count of 0 says that one row got the id,
  // but is not to be stored.
  struct Run {
    int64_t first_id;
    int64_t count;
  };

  virtual ~Eviction() = default;

  // Each fails if a call of this size could never succeed.
  virtual absl::Status CheckAdd(int64_t /*rows*/) const { return absl::OkStatus(); }
  virtual absl::Status CheckSample(int64_t /*windows*/) const { return absl::OkStatus(); }

  // Whether Claim can find slots for so many rows now.
  virtual bool HasRoom(int64_t /*rows*/) const { return true; }
  // As HasRoom, but may first drop rows that keep a sample of `wanted` windows from being filled.
  virtual Room MakeRoom(int64_t /*rows*/, int64_t /*wanted*/) { return Room::kNow; }
  // Takes from 1 to `max_rows` slots, and evicts what is in the way. Needs room.
  virtual Run Claim(int64_t max_rows) = 0;
  // Whether Claim takes slots in any order, and not only those after the ring's write position.
  virtual bool claims_anywhere() const { return false; }

  // What happens to a row after it is added: it joins windows, its stream moves past it or is
  // closed, and its windows are delivered.
  virtual void OnWindowComplete(std::span<const int64_t> /*ids*/) {}
  virtual void OnStreamPassed(std::span<const int64_t> /*ids*/) {}
  virtual void OnStreamClosed(std::span<const int64_t> /*waiting_ids*/) {}
  virtual void OnDelivered(std::span<const int64_t> /*first_slots*/) {}

  // The table is being cleared. A queue removes its rows here, and other tables do that themselves.
  virtual void OnClear() {}
  // How many rows wait for a window, if the eviction is what keeps track of them.
  virtual std::optional<int64_t> CountUndrawable() const { return std::nullopt; }

  // The state that cannot be rebuilt from the other parts.
  virtual void Save(ArchiveWriter& /*out*/) const {}
  virtual void Load(ArchiveReader& /*in*/) {}
  // Rebuilds its own state from the other parts, which have just been loaded.
  virtual void AfterLoad(ArchiveReader& /*in*/) {}
  // After a load, these rows wait in their streams again. Returns false if they cannot.
  // `once_in_windows` are those of them for which WasInWindow was true before the save.
  virtual bool OnStreamsReopened(std::span<const int64_t> /*waiting_ids*/,
                                 std::span<const int64_t> /*once_in_windows*/) {
    return true;
  }
  // Whether a waiting row will count as delivered when it leaves.
  virtual bool WasInWindow(int64_t /*id*/) const { return false; }
};

// A kind of eviction, and what it needs of the parts that are made before it.
struct EvictionPolicy {
  // A new kind of eviction is chosen here.
  static EvictionPolicy For(const ReplayOptions& options);

  Ring::Order order;
  bool may_evict_early;  // As in StoreOptions.
  // `rows_stand_alone` says that there is no window and no frame pool, so rows have no streams.
  std::unique_ptr<Eviction> (*create)(const TableParts& parts, bool rows_stand_alone);
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_EVICTION_EVICTION_H_
