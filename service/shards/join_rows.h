// Copies rows from the answers of several shards into one block.
#ifndef ROLLPACK_SERVICE_SHARDS_JOIN_ROWS_H_
#define ROLLPACK_SERVICE_SHARDS_JOIN_ROWS_H_

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "service/shards/shard.h"

namespace rollpack {

// An answer that has rows.
struct Piece {
  size_t shard;
  BufferConnection::Answer answer;
};

struct RowSource {
  int32_t piece;
  int32_t row;
};

// Returns a batch with a row for each source, whose ids are global. Fails if the pieces' fields
// differ.
absl::StatusOr<BufferConnection::Answer> JoinRows(std::span<const Piece> pieces,
                                                  std::span<const RowSource> sources,
                                                  const Shards& shards);

// The values that the buffer adds to each window, in a batch that JoinRows has made.
struct BatchExtras {
  explicit BatchExtras(BufferConnection::Answer& batch);

  std::span<int64_t> ids;
  std::span<double> probabilities;
  std::span<float> weights;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SHARDS_JOIN_ROWS_H_
