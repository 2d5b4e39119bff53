// Sends each row, and each update, to its shard.
#ifndef ROLLPACK_SERVICE_SHARDS_SHARD_WRITES_H_
#define ROLLPACK_SERVICE_SHARDS_SHARD_WRITES_H_

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "service/shards/shard.h"

namespace rollpack {

// A write goes to all of its shards or, if one of them has no room in time, to none.
class ShardWrites {
 public:
  // `shards` must outlive this object.
  explicit ShardWrites(Shards& shards) : shards_(shards), parts_(shards.size()) {}

  // `follows_streams` is as in Description.
  absl::Status Add(const Insert& insert, BufferConnection::FillBlock fill, bool follows_streams,
                   const WaitLimit& limit);
  absl::Status UpdatePriorities(const Update& update, const WaitLimit& limit);

 private:
  // One shard's rows of a write.
  struct Part {
    std::vector<int64_t> positions;
    std::vector<int64_t> numbers;  // Streams or local ids.
    std::vector<double> priorities;
  };

  void SplitByIds(std::span<const int64_t> ids);
  void SplitByStreams(std::span<const int64_t> streams, int64_t rows);
  void SplitEvenly(int64_t rows);
  void Clear();
  void AddPriorities(std::span<const double> priorities);

  Shards& shards_;
  std::vector<Part> parts_;
  // The shard of stream 0. It is random, so that clients with few streams do not crowd one shard.
  const size_t first_shard_ = std::random_device()() % shards_.size();
  size_t next_shard_ = first_shard_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SHARDS_SHARD_WRITES_H_
