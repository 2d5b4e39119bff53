// Holds the bytes of a buffer's rows.
#ifndef ROLLPACK_REPLAY_STORE_STORE_H_
#define ROLLPACK_REPLAY_STORE_STORE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/files/archive.h"
#include "replay/store/dirty_ranges.h"
#include "replay/store/frames.h"
#include "replay/store/ring.h"
#include "replay/store/row_guard.h"
#include "replay/store/row_layout.h"
#include "replay/store/store_memory.h"
#include "rollpack/replay_options.h"

namespace rollpack {

struct StoreOptions {
  const Spec& spec;
  int64_t capacity;  // In rows.
  const StoreMemory& memory;
  // Whether rows may be evicted early to free frames. If not, the frame pools are made large enough
  // for a full store whose rows share nothing.
  bool may_evict_early;
};

// Keeps packed rows in numbered slots, followed by the frames that they share, in one allocation.
// Writing needs the buffer's lock. A row that the guard protects may be read without it.
class Store {
 public:
  // Fails, with the bytes needed, if the memory could not hold a full store.
  static absl::Status CheckFits(const StoreOptions& options);
  static absl::StatusOr<Store> Create(const StoreOptions& options);

  const RowLayout& layout() const { return layout_; }
  int64_t allocated_bytes() const { return allocated_bytes_; }
  int64_t bytes_in_use(int64_t rows) const;
  // The slot of the padding row, which follows the last real slot and reads as zeros.
  int64_t padding_slot() const { return padding_slot_; }
  std::byte* Row(int64_t slot) const { return memory_.get() + slot * layout_.row_bytes; }
  const std::byte* Frame(const RowLayout::StoredField& stored, FramePool::Index frame) const {
    return FramesOf(stored).blocks().data(frame);
  }
  const Frames& FramesOf(const RowLayout::StoredField& stored) const {
    return pools_[*stored.pool];
  }
  // Whether a device can read the rows where they are. If not, only the staged route works.
  bool is_pinned() const { return is_pinned_; }

  // Write and ReleaseFrames themselves wait for the guard's host reads. Their caller must already
  // have waited for the guard's device reads.
  RowGuard& guard() { return *guard_; }
  // Once this optional is set, the store records in it every range that it writes.
  std::optional<DirtyRanges>& dirty_ranges() { return dirty_ranges_; }

  // Whether the frame pools can take one more row.
  bool HasRoom() const { return pools_.empty() || PoolsHaveRoom(); }
  // Whether a frame pool could run out, and force early evictions, while `rows` rows are added.
  bool PoolsMayFill(int64_t rows) const;
  // These two fill empty slots from encoded columns, starting at row `row` of the columns. Write
  // copies the fields that lie in the row itself, for `count` rows. WriteFrames stores one row's
  // pooled frames. `predecessor_slots` names the rows that may precede that row in its stream. A
  // frame is shared with such a row only if the bytes are equal.
  void Write(int64_t slot, std::span<const Column> columns, int64_t row, int64_t count);
  void WriteFrames(int64_t slot, std::span<const Column> columns, int64_t row,
                   std::span<const int64_t> predecessor_slots);
  // Replaces one field of a stored row with an encoded value. The caller must have waited for all
  // reads, and checked that there is room to rewrite these columns for all its rows.
  void Rewrite(int64_t slot, size_t field, const std::byte* value);
  bool HasRoomToRewrite(std::span<const Column> columns, int64_t rows) const;
  void ReleaseFrames(int64_t slot) {
    if (!pools_.empty()) ReleaseToPools(slot);
  }

  // `ring` says which slots are in use. Load needs an empty store.
  void Save(const Ring& ring, ArchiveWriter& out) const;
  void Load(const Ring& ring, ArchiveReader& in);

 private:
  // A field that is stored in the row itself, not in a frame pool.
  struct InlineField {
    size_t field;
    int64_t offset;
    int64_t bytes;
  };

  Store(RowLayout layout, int64_t capacity);
  void MarkRowsDirty(int64_t slot, int64_t count);

  void MarkDirty(const std::byte* start, int64_t bytes) {
    if (dirty_ranges_) dirty_ranges_->AddBytes(start - memory_.get(), bytes);
  }
  bool PoolsHaveRoom() const;
  bool MayRunOut(size_t pool, int64_t frames) const;
  Frames::Index AddFrame(Frames& frames, const std::byte* value);
  void ReleaseToPools(int64_t slot);
  void WriteToPool(size_t pool, std::byte* to, std::span<const Column> columns, int64_t row,
                   std::span<const int64_t> predecessor_slots);
  template <typename Visit>
  void ForEachFrame(int64_t slot, Visit visit);

  RowLayout layout_;
  Memory memory_;
  int64_t allocated_bytes_ = 0;
  int64_t padding_slot_ = 0;
  bool is_pinned_ = true;
  std::vector<Frames> pools_;
  std::vector<InlineField> inline_fields_;
  std::unique_ptr<RowGuard> guard_;
  std::optional<DirtyRanges> dirty_ranges_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_STORE_H_
