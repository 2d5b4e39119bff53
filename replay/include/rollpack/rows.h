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
// saves it with the rows. An add whose number is no higher succeeds, and stores nothing.
struct Receipt {
  uint64_t writer = 0;  // 0 is none.
  uint64_t sequence = 0;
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
  Receipt receipt = {};
};

// `size` contiguous values. They may be of any type that holds what is meant: they are converted
// if that changes none of them, apart from float64 being rounded to float32.
struct DeviceArray {
  const void* data = nullptr;
  int64_t size = 0;
  DType dtype = DType::kFloat32;
  bool on_device = true;
};

// As Rows. An array of size 0 is not given.
struct DeviceRows {
  int64_t count = 0;
  std::span<const DeviceArray> columns;
  DeviceArray streams = {};
  DeviceArray priorities = {};
  DeviceArray where = {};  // For each row, or for all: 0 leaves it out.
};

// The device that holds some arrays, and the stream whose work so far produces them.
struct Origin {
  std::shared_ptr<Device> device;
  Stream stream = nullptr;
};

}  // namespace rollpack

#endif  // ROLLPACK_ROWS_H_
