// How a batch is drawn from all the shards.
#ifndef ROLLPACK_SERVICE_SHARDS_SHARD_DRAWS_H_
#define ROLLPACK_SERVICE_SHARDS_SHARD_DRAWS_H_

#include <cstdint>
#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "service/shards/shard.h"

namespace rollpack {

// A shard never holds a request back, so no shard can make the client wait for rows that another
// has. The caller polls instead.
class ShardDraws {
 public:
  // `shards` must outlive the result.
  static std::unique_ptr<ShardDraws> WithReplacement(Shards& shards);
  static std::unique_ptr<ShardDraws> FromQueues(Shards& shards);
  virtual ~ShardDraws() = default;

  // Returns a batch, or nothing if the shards have too few windows now. After an error, the next
  // call goes on where this one stopped. `ahead` more batches are requested, if that does no harm.
  virtual absl::StatusOr<std::optional<BufferConnection::Answer>> TryDraw(
      const Sample& sample, int64_t ahead, const WaitLimit& limit) = 0;
  // As in BufferConnection.
  virtual void Withdraw() {}
  virtual int64_t untaken_rows() const { return 0; }
};

// Whether a shard has answered with an error, and not merely without rows.
inline bool IsMistake(const absl::Status& fault) {
  return !fault.ok() && !absl::IsDeadlineExceeded(fault) && !absl::IsOutOfRange(fault);
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SHARDS_SHARD_DRAWS_H_
