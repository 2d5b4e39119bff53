// One sample from a replay buffer.
#ifndef ROLLPACK_BATCH_H_
#define ROLLPACK_BATCH_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "rollpack/block.h"

namespace rollpack {

struct FeedSlot;

// A shared lease on the memory of one batch, which is reused only after the last copy of this
// handle is gone and the caller's streams have passed that point. It may outlive its buffer, but
// not those streams.
class Batch {
 public:
  // What a block holds beside the fields, with one value for each window.
  static constexpr const char* kIds = "@ids";                      // int64, of its first row.
  static constexpr const char* kProbabilities = "@probabilities";  // float64, of its draw.
  static constexpr const char* kWeights = "@weights";              // float32; 1 unless prioritized.

  // On the buffer's device. Ready for work on the stream that the batch was asked for.
  const Block& block() const;
  // Makes the block ready for one more stream, and keeps it until that stream has read it too.
  absl::Status UseOn(Stream stream) const;

  // In host memory, whatever the device.
  std::span<const int64_t> ids() const { return notes().values<int64_t>(kIds); }
  std::span<const double> probabilities() const { return notes().values<double>(kProbabilities); }
  std::span<const float> weights() const { return notes().values<float>(kWeights); }
  // Internal. How many copies were issued to the device for this batch.
  int64_t transfers() const;
  // Internal. When the host began to choose its rows, and when it had sent them on their way.
  using Time = std::chrono::steady_clock::time_point;
  std::pair<Time, Time> gathered() const;

 private:
  friend class SlotPool;
  explicit Batch(std::shared_ptr<FeedSlot> slot) : slot_(std::move(slot)) {}
  const Block& notes() const;

  std::shared_ptr<FeedSlot> slot_;
};

}  // namespace rollpack

#endif  // ROLLPACK_BATCH_H_
