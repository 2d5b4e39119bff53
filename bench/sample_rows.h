// Random rows of any spec, against which all that arrives is checked.
#ifndef ROLLPACK_BENCH_SAMPLE_ROWS_H_
#define ROLLPACK_BENCH_SAMPLE_ROWS_H_

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/replay_buffer.h"

namespace rollpack {

// One trajectory that repeats for ever: stacks move on by a frame, and `next_X` is the next `X`.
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

#endif  // ROLLPACK_BENCH_SAMPLE_ROWS_H_
