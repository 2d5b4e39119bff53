// The bytes of the rows.
#ifndef ROLLPACK_REPLAY_STORE_H_
#define ROLLPACK_REPLAY_STORE_H_

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/frame_pool.h"
#include "rollpack/block.h"
#include "rollpack/rows.h"

namespace rollpack {

// Packed rows in numbered slots, in the device's host memory. A field `X` and its successor
// `next_X` live in a frame pool, and the row holds their indices. Single-threaded.
class Store {
 public:
  // With `never_short`, the frame pools hold a full store even if no row shares a frame. Otherwise
  // large ones hold a little over one frame a row, and the owner makes room when they fill.
  static absl::StatusOr<Store> Create(const Spec& spec, int64_t capacity, bool never_short,
                                      Device& device);

  // Whether the frame pools can take one more row.
  bool HasRoom() const;
  // Fills an empty slot from one row of `columns`. `previous` is the slot of the stream's last
  // row, or negative; a frame is shared with it only if the bytes are equal.
  void Write(int64_t slot, std::span<const Column> columns, int64_t row, int64_t previous);
  void Erase(int64_t slot);
  // Writes the rows, field by field, into the first fields of a host block.
  void Gather(std::span<const int64_t> slots, const Block& to) const;

  int64_t bytes_in_use(int64_t rows) const;

 private:
  struct Plain {
    size_t field;
    int64_t offset;
    int64_t bytes;
  };
  // The row holds the index of `field`'s frame at `offset`, then that of `next_field`'s.
  struct Shared {
    size_t field;
    size_t next_field;
    int64_t offset;
    FramePool frames;
  };

  Store() = default;
  std::byte* Row(int64_t slot) const { return rows_.get() + slot * row_bytes_; }

  std::vector<Plain> plain_;
  std::vector<Shared> shared_;
  int64_t row_bytes_ = 0;
  Memory rows_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_H_
