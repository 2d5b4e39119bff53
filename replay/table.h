// A store, a window and a sampler, kept in step.
#ifndef ROLLPACK_REPLAY_TABLE_H_
#define ROLLPACK_REPLAY_TABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/assembler.h"
#include "replay/fifo_sampler.h"
#include "replay/prioritized_sampler.h"
#include "replay/ring.h"
#include "replay/store.h"
#include "replay/window.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Single-threaded: the buffer locks and waits. Only Check, Prepare, CheckSample and recipe
// read nothing that changes.
//
// In a queue a row leaves when nothing holds it. It is held by its stream until no later window
// will include it, and by each complete window that includes it until that has been delivered.
class Table {
 public:
  enum class Room : uint8_t {
    kNow,
    kAfterSample,  // A sample of the wanted size can be drawn, and will make room.
    kNever,        // Neither these rows nor that sample can go ahead without the other.
  };

  // `options` have been checked, and have a device.
  static absl::StatusOr<std::unique_ptr<Table>> Create(const ReplayOptions& options);

  const Spec& spec() const { return options_.spec; }
  const Recipe& recipe() const { return assembler_.recipe(); }
  Store& store() { return store_; }
  // All counts but `bytes` and those of transfers.
  const ReplayStats& counts() const { return counts_; }
  int64_t bytes() const { return store_.bytes_in_use(ring_.size()); }

  // All that can be said of an add without its values: from how many it has of each kind.
  absl::Status Check(int64_t rows, int64_t streams, int64_t priorities) const;
  absl::Status CheckPriorityCount(int64_t priorities, int64_t rows) const;
  // Checks rows, and does what work on them needs no lock.
  absl::StatusOr<StoredColumns> Prepare(const Rows& rows) const;
  bool HasRoom(int64_t rows) const { return queue_ == nullptr || ring_.room() >= rows; }
  // If a queue is full but cannot fill a sample of `wanted` windows, drops the waiting rows of the
  // streams that have been silent longest.
  Room MakeRoom(int64_t rows, int64_t wanted);
  // Needs Room::kNow. `ids` is empty or receives the rows' ids.
  void Add(const Rows& rows, const StoredColumns& stored, std::span<int64_t> ids);
  void CloseStream(int64_t stream);

  absl::Status CheckSample(int64_t count) const;
  bool CanSample(int64_t count) const { return sampler_->CanDraw(count); }
  // Chooses `notes.rows()` windows, fills the recipe's notes, and returns its lists of slots. They
  // are valid until the next call of any method.
  std::span<const int64_t> Sample(std::optional<double> beta, const Block& notes);
  // A queue must be told what became of each sample.
  void Settle(std::span<const int64_t> ids, bool delivered);

  // Valid until the next call of any method.
  absl::StatusOr<std::span<const int64_t>> SlotsOf(std::span<const int64_t> ids);
  absl::Status UpdatePriorities(std::span<const int64_t> ids, std::span<const double> priorities);

  void Save(ArchiveWriter& out) const;
  // Needs a new table, which must be thrown away unless `in` is still ok.
  void Load(ArchiveReader& in);

 private:
  // Whether a row has been in a complete window, and how many things hold it.
  struct Hold {
    uint32_t covered : 1;
    uint32_t count : 31;
  };

  Table(const ReplayOptions& options, Assembler assembler, Store store);
  absl::Status CheckPriorities(std::span<const double> priorities) const;
  // Whether no window or frame pool keeps any record of them.
  bool RowsStandAlone() const;
  Window::Stream& StreamOf(const Rows& rows, int64_t row);
  // The three ways to add: a few rows to a queue, from `first` on; rows that stand alone and that
  // the sampler keeps no record of; and any other row, whose id is returned.
  void Enqueue(const Rows& rows, const StoredColumns& stored, int64_t first,
               std::span<int64_t> ids);
  void AddInBulk(int64_t count, const StoredColumns& stored, std::span<int64_t> ids);
  int64_t AddOne(const Rows& rows, const StoredColumns& stored, int64_t row);
  // Joins a new row to its stream: its shared frames, and its windows.
  void Continue(const Rows& rows, const StoredColumns& stored, int64_t row, int64_t id,
                Window::Stream& stream);
  void ShareFrames(const Rows& rows, const StoredColumns& stored, int64_t row, int64_t id,
                   int64_t previous);
  void Complete(std::span<const int64_t> window);
  // `loss` is the count that rises if the row leaves without having been in a window.
  void Release(int64_t slot, int64_t& loss);
  void Erase(int64_t slot);
  std::span<const int64_t> RowsOf(std::span<const int64_t> firsts);
  void RebuildHolds(ArchiveReader& in);
  void Recount();

  const ReplayOptions options_;
  Assembler assembler_;
  Ring ring_;
  Store store_;
  Window window_;
  std::unique_ptr<Sampler> sampler_;
  FifoSampler* queue_ = nullptr;               // The sampler, if it is of this kind.
  PrioritizedSampler* prioritized_ = nullptr;  // Likewise.
  std::vector<Hold> holds_;                    // For each slot of a queue.
  std::vector<int64_t> orphans_;               // Slots whose streams ended with a load.
  int64_t newest_freed_ = kNoRow;              // Of the rows that have given up frames.
  ReplayStats counts_;

  // Scratch.
  std::vector<int64_t> firsts_;
  std::vector<int64_t> slots_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_TABLE_H_
