// One sample from a replay buffer.
#ifndef ROLLPACK_BATCH_H_
#define ROLLPACK_BATCH_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "rollpack/block.h"

namespace rollpack {

struct FeedSlot;

// A shared lease on the memory of one batch, which is reused only after the last copy of this
// handle is gone and the caller's stream has passed that point. It may outlive its buffer.
class Batch {
 public:
  explicit Batch(std::shared_ptr<FeedSlot> slot) : slot_(std::move(slot)) {}

  // The fields, on the buffer's device. Ready for work on the stream that the batch was asked for.
  const Block& block() const;
  // The same bytes in host memory, to be read only.
  const Block& host_block() const;
  // The id of each window's first row.
  std::span<const int64_t> ids() const;
  // How many copies were issued to the device for this batch.
  int64_t transfers() const;

 private:
  friend class Feed;
  std::shared_ptr<FeedSlot> slot_;
};

}  // namespace rollpack

#endif  // ROLLPACK_BATCH_H_
