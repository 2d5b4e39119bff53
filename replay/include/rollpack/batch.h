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

struct BatchSlot;

// A handle to the memory of one batch. Copies of the handle share that memory, which is reused only
// after the last copy is destroyed and the streams that use the batch have finished the work queued
// until then. A batch may outlive its buffer, but not those streams.
class Batch {
 public:
  // The names of the fields that the buffer adds to each batch, with one value for each window: the
  // id of its first row, the probability of drawing it, and its importance weight.
  static constexpr const char* kIds = "@ids";                      // int64.
  static constexpr const char* kProbabilities = "@probabilities";  // float64.
  static constexpr const char* kWeights = "@weights";              // float32; 1 unless prioritized.

  // The batch's arrays, on the buffer's device. Work may read them on the stream that was passed to
  // Sample, Get or Prefetcher::Next.
  const Block& block() const;
  // Lets another stream read the block: later work on `stream` waits for the batch's transfer, and
  // the memory is not reused until `stream` has finished with it too.
  absl::Status UseOn(Stream stream) const;

  // These three are in host memory, whatever the buffer's device.
  std::span<const int64_t> ids() const { return computed_fields().values<int64_t>(kIds); }
  std::span<const double> probabilities() const {
    return computed_fields().values<double>(kProbabilities);
  }
  std::span<const float> weights() const { return computed_fields().values<float>(kWeights); }
  // Internal. How many copies were issued to the device for this batch. On the CPU, the gather
  // counts as one copy.
  int64_t transfers() const;
  // Internal. When the host began to choose the batch's rows, and when it had finished gathering
  // them and queuing their transfer.
  using Time = std::chrono::steady_clock::time_point;
  std::pair<Time, Time> gathered() const;

 private:
  friend class SlotPool;
  explicit Batch(std::shared_ptr<BatchSlot> slot) : slot_(std::move(slot)) {}
  const Block& computed_fields() const;

  std::shared_ptr<BatchSlot> slot_;
};

}  // namespace rollpack

#endif  // ROLLPACK_BATCH_H_
