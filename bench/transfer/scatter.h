// Expands a field of 0s and 1s from the positions of its 1s, on the host or in a kernel.
#ifndef ROLLPACK_BENCH_TRANSFER_SCATTER_H_
#define ROLLPACK_BENCH_TRANSFER_SCATTER_H_

#include <cstddef>
#include <cstdint>

#include "rollpack/replay/host_device.h"

namespace rollpack {

struct ScatterJob {
  static constexpr uint16_t kUnused = UINT16_MAX;

  const uint16_t* positions = nullptr;  // `width` positions for each row.
  int64_t width = 0;
  int64_t rows = 0;
  std::byte* to = nullptr;  // Must be zeroed beforehand.
  int64_t row_bytes = 0;
  int64_t value_bytes = 0;
  uint64_t one = 0;
};

ROLLPACK_HOST_DEVICE void ScatterOne(const ScatterJob& job, int64_t index) {
  if (job.positions[index] == ScatterJob::kUnused) return;
  std::byte* const to =
      job.to + index / job.width * job.row_bytes + job.positions[index] * job.value_bytes;
  for (int64_t i = 0; i < job.value_bytes; ++i) to[i] = static_cast<std::byte>(job.one >> 8 * i);
}

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_TRANSFER_SCATTER_H_
