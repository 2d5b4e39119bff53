// Keeps the store, the windows, the sampler and the eviction in step.
#ifndef ROLLPACK_REPLAY_BUFFER_TABLE_H_
#define ROLLPACK_REPLAY_BUFFER_TABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/edits/episode_index.h"
#include "replay/eviction/eviction.h"
#include "replay/samplers/redraws.h"
#include "replay/windows/window_assembler.h"
#include "rollpack/block.h"

namespace rollpack {

// The buffer does the locking and the waiting. Every method needs its lock, except spec,
// gather_plan, and those whose names start with Prepare or Check.
class Table {
 public:
  // Fails, with the bytes needed, if this machine could not hold a full table.
  static absl::Status CheckFits(const ReplayOptions& options);
  // `options` have been checked, and have a device.
  static absl::StatusOr<std::unique_ptr<Table>> Create(const ReplayOptions& options);

  const Spec& spec() const { return options_.spec; }
  const GatherPlan& gather_plan() const { return assembler_->gather_plan(); }
  Store& store() { return store_; }
  const Sampler& sampler() const { return *sampler_; }
  SamplingMass Mass(std::optional<double> beta) { return sampler_->Mass(beta); }
  bool follows_streams() const { return !rows_stand_alone_; }
  // Where the next add will start to write.
  int64_t next_slot() const { return ring_.head_slot(); }
  // The counts that each call keeps up to date. `stats` has all counts but those of transfers.
  const ReplayStats& counts() const { return counts_; }
  ReplayStats stats() const;
  bool is_queue() const { return is_queue_; }

  // Checks an add by its numbers of rows, streams and priorities, without reading any value.
  absl::Status CheckAdd(int64_t rows, int64_t streams, int64_t priorities) const;
  absl::Status CheckPriorityCount(int64_t priorities, int64_t rows) const;
  // Checks the rows in full, and encodes them.
  absl::StatusOr<StoredColumns> Prepare(const Rows& rows) const;
  bool HasRoom(int64_t rows) const { return eviction_->HasRoom(rows); }
  Eviction::Room MakeRoom(int64_t rows, int64_t wanted);
  // A transfer that may still read what an add of so many rows would overwrite. Needs room.
  std::optional<RowGuard::DeviceRead> DeviceReadInTheWay(int64_t rows);
  // Needs room, and no device read in the way. `ids` is empty, or receives the rows' ids.
  void Add(const Rows& rows, const StoredColumns& stored, std::span<int64_t> ids);
  void CloseStream(int64_t stream);
  void TruncateStream(int64_t stream);

  bool IsUnfinished(int64_t stream) const { return windows_.IsUnfinished(stream); }
  // Whether no window is ready, and a whole table of rows has been evicted since one was complete.
  bool IsTooSmall() const {
    return sampler_->size() == 0 && counts_.evicted - evicted_at_last_window_ >= options_.capacity;
  }

  absl::Status CheckSample(int64_t windows) const;
  // Chooses `computed.rows()` windows, fills the gather plan's computed fields in that block, and
  // returns the plan's lists of slots. They are valid until the next call of any method.
  // Chooses nothing if it runs out of memory.
  absl::StatusOr<std::span<const int64_t>> Sample(std::optional<double> beta,
                                                  const Block& computed);
  // Must follow each sample that left windows in delivery: see Sampler::in_delivery.
  void FinishDelivery(std::span<const int64_t> ids, bool delivered);
  // A prefetched batch of any other sampler was dropped unused.
  void TakeBack(const Batch& batch);
  // See ReplayBuffer::Diverge.
  void Diverge(uint64_t copy_number);
  // Makes all windows in delivery ready again.
  void CancelDeliveries();
  // The result is valid until the next call of any method.
  absl::StatusOr<std::span<const int64_t>> SlotsOf(std::span<const int64_t> ids);

  absl::Status UpdatePriorities(std::span<const int64_t> ids, std::span<const double> priorities);

  // These are in edits/table_edits.cc, and do what ReplayBuffer's methods of their names do. Update
  // needs prepared columns, and no device read at all.
  absl::StatusOr<StoredColumns> PrepareUpdate(const Rows& rows) const;
  absl::Status Update(std::span<const int64_t> ids, const StoredColumns& stored);
  absl::Status Remove(std::span<const int64_t> ids);
  void Clear();
  std::vector<int64_t> Ids() const;
  absl::StatusOr<std::vector<std::vector<int64_t>>> Episodes() const;

  // These two are in files/table_file.cc. Load needs a new table, which must be thrown away unless
  // `in` is still ok. The windows of the `prefetched` batches will be the loaded table's first.
  void Save(std::span<const Batch> prefetched, ArchiveWriter& out) const;
  void Load(ArchiveReader& in);

  // These are in files/recovery.cc, and do what BufferRecovery's methods of their names do.
  std::vector<int64_t> ListStreams() const;
  bool ReopenStreams(std::span<const int64_t> list);
  bool RepeatDelivery(std::span<const int64_t> ids);
  void SetWindowsSampled(int64_t windows);

 private:
  Table(const ReplayOptions& options, const EvictionPolicy& eviction,
        std::unique_ptr<WindowAssembler> assembler, Store store);

  // Adds the rows from `first` to just before `end`, which are at most kChunkRows.
  void AddChunk(const Rows& rows, const StoredColumns& stored, int64_t first, int64_t end,
                std::span<int64_t> ids);
  void AppendToStream(const Rows& rows, const StoredColumns& stored, int64_t row, int64_t id,
                      WindowTracker::Stream& stream);
  void WriteFrames(const Rows& rows, const StoredColumns& stored, int64_t row, int64_t id,
                   int64_t previous_id);
  void NoteInnerRow(const WindowTracker::Stream& stream, int64_t slot, bool has_own_priority);
  void EndWindows(int64_t stream);
  void CompleteWindow(std::span<const int64_t> ids);
  // Sets `slots_` to the slot of each id, or kNoRow where the row has left.
  absl::Status FindSlots(std::span<const int64_t> ids);
  void CutWindowsAt(std::span<const int64_t> leaving_slots);
  void RecountCoverage();
  void UpdateSizes();

  const ReplayOptions options_;
  const bool is_queue_;
  const std::unique_ptr<WindowAssembler> assembler_;
  Ring ring_;
  Store store_;
  WindowTracker windows_;
  WindowCoverage coverage_;
  EpisodeIndex episodes_;
  Redraws redraws_;
  const std::unique_ptr<Sampler> sampler_;
  const bool has_priorities_;
  const bool rows_stand_alone_;  // There is no window and no frame pool, so streams do not matter.
  // With priorities and a stride, for each slot whether its row starts no window.
  std::vector<bool> is_inner_row_;
  ReplayStats counts_;
  int64_t evicted_at_last_window_ = 0;
  const std::unique_ptr<Eviction> eviction_;
  std::vector<int64_t> slots_;  // Scratch.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_TABLE_H_
