// A view of rows that lie in the caller's memory.
#ifndef ROLLPACK_ROWS_H_
#define ROLLPACK_ROWS_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace rollpack {

// One field of consecutive rows, `stride` bytes apart. That covers plain arrays and packed rows.
struct Column {
  const void* data = nullptr;
  int64_t stride = 0;

  const std::byte* operator[](int64_t row) const {
    return static_cast<const std::byte*>(data) + row * stride;
  }
};

struct Rows {
  int64_t count = 0;
  // One for each field, in the spec's order.
  std::span<const Column> columns;
  // For each row, the environment whose episode it continues; or one number for all of them.
  // May be empty if the buffer has no window and no stack, or there is one row.
  std::span<const int64_t> streams = {};
  // For a prioritized buffer: one for each row, or one for all. Empty is the highest so far.
  std::span<const double> priorities = {};
};

}  // namespace rollpack

#endif  // ROLLPACK_ROWS_H_
