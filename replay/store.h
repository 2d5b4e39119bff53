// The bytes of the rows.
#ifndef ROLLPACK_REPLAY_STORE_H_
#define ROLLPACK_REPLAY_STORE_H_

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/archive.h"
#include "replay/frame_pool.h"
#include "replay/layout.h"
#include "replay/ring.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Packed rows in numbered slots, and the frames that they share, in the device's host memory.
// The slot after the last reads as zeros, for padding. Single-threaded.
class Store {
 public:
  // One field of some rows, to be written as a plain array.
  struct Fetch {
    size_t field;
    std::byte* to;
  };

  // Fails, with the bytes needed, if this machine could not hold a full store.
  static absl::Status CheckFits(const ReplayOptions& options);
  static absl::StatusOr<Store> Create(const ReplayOptions& options);

  const Layout& layout() const { return layout_; }
  int64_t bytes_in_use(int64_t rows) const;

  // Whether the frame pools can take one more row. In a queue they always can.
  bool HasRoom() const { return pools_.empty() || PoolsHaveRoom(); }
  // Together these fill empty slots from stored columns: `count` rows' own bytes, and one row's
  // frames. `earlier` are the slots of rows that it may continue; a frame is shared with one of
  // them only if the bytes are equal.
  void Write(int64_t slot, std::span<const Column> columns, int64_t row, int64_t count);
  void WriteFrames(int64_t slot, std::span<const Column> columns, int64_t row,
                   std::span<const int64_t> earlier);
  void Erase(int64_t slot) {
    if (!pools_.empty()) ReleaseFrames(slot);
  }
  void Gather(std::span<const int64_t> slots, std::span<const Fetch> fetches);

  // `ring` says which slots are in use. Load needs an empty store.
  void Save(const Ring& ring, ArchiveWriter& out) const;
  void Load(const Ring& ring, ArchiveReader& in);

 private:
  // A field that lies in the row.
  struct Inline {
    size_t field;
    int64_t offset;
    int64_t bytes;
    std::byte* to = nullptr;
  };

  explicit Store(Layout layout);

  std::byte* Row(int64_t slot) const { return rows_.get() + slot * layout_.row_bytes; }
  bool PoolsHaveRoom() const;
  void ReleaseFrames(int64_t slot);
  void WriteToPool(size_t pool, std::byte* to, std::span<const Column> columns, int64_t row,
                   std::span<const int64_t> earlier);
  void GatherEncoded(const std::byte* row, const Layout::Place& place, std::byte* to,
                     bool past_cache) const;
  template <typename Visit>
  void ForEachFrame(int64_t slot, Visit visit);

  Layout layout_;
  Memory rows_;
  std::vector<FramePool> pools_;
  std::vector<Inline> inline_;

  // Scratch for Gather: the fetches that are one short copy, and the others.
  std::vector<Inline> simple_;
  std::vector<Fetch> encoded_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_H_
