// The bytes of the rows.
#ifndef ROLLPACK_REPLAY_STORE_H_
#define ROLLPACK_REPLAY_STORE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/archive.h"
#include "replay/changes.h"
#include "replay/frame_pool.h"
#include "replay/layout.h"
#include "replay/readers.h"
#include "replay/ring.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Packed rows in numbered slots, and after them the frames that they share, in one allocation of
// the device's host memory. Single-threaded.
class Store {
 public:
  // Fails, with the bytes needed, if this machine could not hold a full store.
  static absl::Status CheckFits(const ReplayOptions& options);
  static absl::StatusOr<Store> Create(const ReplayOptions& options);

  const Layout& layout() const { return layout_; }
  int64_t allocated_bytes() const { return allocated_bytes_; }
  int64_t bytes_in_use(int64_t rows) const;
  // The slot after the last, which reads as zeros.
  int64_t padding() const { return padding_; }
  std::byte* Row(int64_t slot) const { return memory_.get() + slot * layout_.row_bytes; }
  const std::byte* Frame(const Layout::Place& place, FramePool::Index frame) const {
    return pools_[*place.pool].data(frame);
  }

  // Whoever writes rows must await these first.
  Readers& readers() { return readers_; }
  // Once set, they note all that is written, by its offset from the first row.
  std::optional<Changes>& changes() { return changes_; }

  // Whether the frame pools can take one more row. In a queue they always can.
  bool HasRoom() const { return pools_.empty() || PoolsHaveRoom(); }
  // Together these fill empty slots from stored columns: `count` rows' own bytes, and one row's
  // frames. `earlier` are the slots of rows that it may continue; a frame is shared with one of
  // them only if the bytes are equal.
  void Write(int64_t slot, std::span<const Column> columns, int64_t row, int64_t count);
  void WriteFrames(int64_t slot, std::span<const Column> columns, int64_t row,
                   std::span<const int64_t> earlier);
  void ReleaseFrames(int64_t slot);

  // `ring` says which slots are in use. Load needs an empty store.
  void Save(const Ring& ring, ArchiveWriter& out) const;
  void Load(const Ring& ring, ArchiveReader& in);

 private:
  // A field that lies in the row.
  struct Inline {
    size_t field;
    int64_t offset;
    int64_t bytes;
  };

  explicit Store(Layout layout);

  void Changed(const std::byte* start, int64_t bytes) {
    if (changes_) changes_->Add(start - memory_.get(), bytes);
  }
  bool PoolsHaveRoom() const;
  void WriteToPool(size_t pool, std::byte* to, std::span<const Column> columns, int64_t row,
                   std::span<const int64_t> earlier);
  template <typename Visit>
  void ForEachFrame(int64_t slot, Visit visit);

  Layout layout_;
  Memory memory_;
  int64_t allocated_bytes_ = 0;
  int64_t padding_ = 0;
  std::vector<FramePool> pools_;
  std::vector<Inline> inline_;
  Readers readers_;
  std::optional<Changes> changes_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_H_
