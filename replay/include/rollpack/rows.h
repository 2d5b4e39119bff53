// Views of rows that lie in the caller's memory, on the host or on a device.
#ifndef ROLLPACK_ROWS_H_
#define ROLLPACK_ROWS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "rollpack/device.h"
#include "rollpack/spec.h"

namespace rollpack {

// One field of consecutive rows, `stride` bytes apart. That covers plain arrays and packed rows.
struct Column {
  const void* data = nullptr;
  int64_t stride = 0;

  const std::byte* operator[](int64_t row) const {
    return static_cast<const std::byte*>(data) + row * stride;
  }
};

// Internal. Makes an add safe to repeat. A buffer keeps each writer's highest sequence number, and
// saves that number with the rows. An add whose number is no higher succeeds, and stores nothing.
struct Receipt {
  uint64_t writer = 0;  // 0 means that the add has no receipt.
  uint64_t sequence = 0;
};

struct Rows {
  int64_t count = 0;
  // One for each field, in the spec's order.
  std::span<const Column> columns;
  // The stream (usually the environment) of each row, or one number for all rows. May be empty if
  // the buffer has no window and no stacked field, or if there is only one row.
  std::span<const int64_t> streams = {};
  // For a prioritized buffer: one priority for each row, or one for all. If this is empty, the rows
  // get the highest priority so far.
  std::span<const double> priorities = {};
  Receipt receipt = {};
};

// `size` contiguous values, of any dtype. The buffer converts them to the dtype that it needs, and
// rejects them if that would change a value. Rounding float64 to float32 is allowed.
struct DeviceArray {
  const void* data = nullptr;
  int64_t size = 0;
  DType dtype = DType::kFloat32;
  bool on_device = true;
};

// As Rows, for arrays on a device. An array of size 0 counts as absent.
struct DeviceRows {
  int64_t count = 0;
  std::span<const DeviceArray> columns;
  DeviceArray streams = {};
  DeviceArray priorities = {};
  DeviceArray where = {};  // A flag for each row, or one for all. Rows with 0 are not added.
};

// The device that holds some arrays, and the stream on which the work that writes them is queued.
struct Origin {
  std::shared_ptr<Device> device;
  Stream stream = nullptr;
};

}  // namespace rollpack

#endif  // ROLLPACK_ROWS_H_
