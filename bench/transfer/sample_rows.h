// Random rows of any spec, which are also the reference for checking what arrives on the device.
#ifndef ROLLPACK_BENCH_TRANSFER_SAMPLE_ROWS_H_
#define ROLLPACK_BENCH_TRANSFER_SAMPLE_ROWS_H_

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/replay_buffer.h"

namespace rollpack {

// The rows form one trajectory that repeats forever: frame stacks advance by one frame in each row,
// and `next_X` is the next row's `X`.
class SampleRows {
 public:
  SampleRows(const Spec& spec, double density);

  const std::byte* Value(size_t field, int64_t row) const { return columns_[field][row % period_]; }
  // Writes one field of the first `count` rows as a plain array.
  void Write(size_t field, int64_t count, std::byte* to) const;
  // Adds the first `count` rows to an empty buffer, so that their ids are their numbers.
  absl::Status AddTo(ReplayBuffer& buffer, int64_t count) const;
  // Fails unless `arrays`, on the device, hold these rows once `stream` has run.
  absl::Status Check(Device& device, Stream stream, std::span<const std::byte* const> arrays,
                     std::span<const int64_t> rows) const;
  absl::Status Check(const Batch& batch, Stream stream) const;

 private:
  Spec spec_;
  int64_t period_;
  std::vector<std::vector<std::byte>> values_;
  std::vector<Column> columns_;
};

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_TRANSFER_SAMPLE_ROWS_H_
