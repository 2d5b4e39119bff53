// Where the store keeps each field of a spec. Saved buffers depend on this layout.
#ifndef ROLLPACK_REPLAY_LAYOUT_H_
#define ROLLPACK_REPLAY_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/frame_pool.h"
#include "rollpack/rows.h"
#include "rollpack/spec.h"

namespace rollpack {

// A field is a run of frames: one, or its stack's. A stored row holds the fields in their order
// with no padding: each as its bytes, or, if rows can share it, as a 32-bit index for each frame.
struct Layout {
  struct Place {
    DType dtype = DType::kFloat32;
    bool bits = false;
    int64_t frames = 1;
    int64_t frame_elements = 0;
    int64_t frame_bytes = 0;  // As stored.
    int64_t offset = 0;       // In the row.
    std::optional<size_t> pool = std::nullopt;

    int64_t stored_bytes() const { return frames * frame_bytes; }
    int64_t plain_frame_bytes() const { return frame_elements * SizeOf(dtype); }

    // Of a field in a pool: the index of frame `k` of a stored row.
    FramePool::Index FrameOf(const std::byte* row, int64_t k) const {
      FramePool::Index index = 0;
      std::memcpy(&index, row + offset + k * FramePool::kIndexBytes, sizeof(index));
      return index;
    }
    void SetFrame(std::byte* row, int64_t k, FramePool::Index index) const {
      std::memcpy(row + offset + k * FramePool::kIndexBytes, &index, sizeof(index));
    }
  };

  // The frames of a stacked field, or of a field and its successor.
  struct Pool {
    size_t field = 0;
    std::optional<size_t> next_field = std::nullopt;
    int64_t frames_per_row = 0;
  };

  // A shorter successor stays in its row. Sharing it would save a cache line or two, and cost a
  // sample two more cache misses a row.
  static constexpr int64_t kMostUnshared = 128;

  explicit Layout(const Spec& spec);

  std::vector<Place> places;  // One for each field.
  std::vector<Pool> pools;
  int64_t row_bytes = 0;
};

// Rows' fields in their stored form, which differs for those kept as bits.
class StoredColumns {
 public:
  // Fails, naming the field, on a value that bits cannot hold. `rows` must outlive the result.
  static absl::StatusOr<StoredColumns> Encode(const Spec& spec, const Layout& layout,
                                              const Rows& rows);

  std::span<const Column> columns() const { return encoded_.empty() ? given_ : encoded_; }

 private:
  std::span<const Column> given_;
  std::vector<Column> encoded_;
  std::vector<std::vector<std::byte>> bits_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_LAYOUT_H_
