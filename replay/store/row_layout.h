// Where the store keeps each field of a spec. Saved buffers depend on this layout.
#ifndef ROLLPACK_REPLAY_STORE_ROW_LAYOUT_H_
#define ROLLPACK_REPLAY_STORE_ROW_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/encoding/encoding.h"
#include "replay/encoding/frame_codec.h"
#include "replay/store/frame_pool.h"
#include "rollpack/rows.h"
#include "rollpack/spec.h"

namespace rollpack {

// A stacked field has several frames, and any other field has one. A stored row holds the fields in
// the spec's order, with no padding. The row holds each field either as its encoded bytes or, if
// rows can share the field's frames, as one 32-bit index into a frame pool for each frame.
struct RowLayout {
  struct StoredField {
    static StoredField Of(const Field& field);

    DType dtype = DType::kFloat32;
    const Encoding* encoding = nullptr;
    bool is_plain = true;  // Caches encoding->is_plain() for the copy loops.
    int64_t frames = 1;
    int64_t frame_elements = 0;
    int64_t frame_bytes = 0;  // The size of one frame after encoding.
    int64_t offset = 0;       // The field's offset in the stored row.
    std::optional<size_t> pool = std::nullopt;
    const FrameCodec* codec = nullptr;  // A field with a codec always has a pool.

    int64_t stored_bytes() const { return frames * frame_bytes; }
    int64_t plain_frame_bytes() const { return frame_elements * SizeOf(dtype); }

    // For a field in a frame pool, returns the pool index of frame `k` of a stored row.
    FramePool::Index FrameOf(const std::byte* row, int64_t k) const {
      FramePool::Index index = 0;
      std::memcpy(&index, row + offset + k * FramePool::kIndexBytes, sizeof(index));
      return index;
    }
    void SetFrame(std::byte* row, int64_t k, FramePool::Index index) const {
      std::memcpy(row + offset + k * FramePool::kIndexBytes, &index, sizeof(index));
    }
  };

  // Describes one frame pool, which holds the frames of a stacked or packed field, or of a pair of
  // fields `X` and `next_X`.
  struct Pool {
    size_t field = 0;
    std::optional<size_t> next_field = std::nullopt;
    int64_t frames_per_row = 0;
  };

  // An unstacked `next_X` of up to this size stays in its row. Sharing it through a frame pool
  // would save a cache line or two, but cost two more cache misses for each sampled row.
  static constexpr int64_t kMaxUnsharedBytes = 128;

  explicit RowLayout(const Spec& spec);

  std::vector<StoredField> fields;  // In the order of the spec.
  std::vector<Pool> pools;
  int64_t row_bytes = 0;
};

// The columns of an add, after each field's encoding has been applied.
class StoredColumns {
 public:
  // Fails, naming the field, on a value that its encoding cannot hold. `rows` must outlive the
  // result. A column with no data stays so.
  static absl::StatusOr<StoredColumns> Encode(const Spec& spec, const RowLayout& layout,
                                              const Rows& rows);

  std::span<const Column> columns() const { return encoded_.empty() ? given_ : encoded_; }

 private:
  std::span<const Column> given_;
  std::vector<Column> encoded_;
  std::vector<std::vector<std::byte>> encoded_bytes_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_ROW_LAYOUT_H_
