// A snapshot of a policy's weights, for evaluation on any device.
#ifndef ROLLPACK_LEARNER_INFERENCE_FROZEN_WEIGHTS_H_
#define ROLLPACK_LEARNER_INFERENCE_FROZEN_WEIGHTS_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "learner/inference/weight_exchange.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// The snapshot is kept in pinned host memory. Freeze queues the copy on the writer's stream and
// does not wait for it. Take blocks the reader's thread until that copy is done.
class FrozenWeights final : public WeightSource {
 public:
  static absl::StatusOr<std::shared_ptr<FrozenWeights>> Create(std::shared_ptr<Device> writer,
                                                               std::shared_ptr<Device> reader,
                                                               int64_t bytes) {
    auto frozen = std::make_shared<FrozenWeights>();
    ASSIGN_OR_RETURN(frozen->host_, writer->AllocateHost(bytes));
    ASSIGN_OR_RETURN(frozen->written_, writer->CreateEvent());
    frozen->writer_ = std::move(writer);
    frozen->reader_ = std::move(reader);
    frozen->bytes_ = bytes;
    return frozen;
  }

  // Copies `weights` after the work that is already queued on `stream`.
  absl::Status Freeze(const void* weights, int64_t version, Stream stream) {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(writer_->Copy(host_.get(), weights, bytes_, stream));
    version_ = version;
    has_update_ = true;
    return written_->Record(stream);
  }

  // Waits for the latest snapshot, and returns a copy.
  absl::StatusOr<std::vector<float>> Read() {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(written_->Wait());
    const auto* const first = reinterpret_cast<const float*>(host_.get());
    const size_t count = bytes_ / sizeof(float);
    return std::vector<float>(first, first + count);
  }

  absl::StatusOr<int64_t> Take(void* weights, Stream stream) override {
    const std::lock_guard lock(mutex_);
    if (std::exchange(has_update_, false)) {
      RETURN_IF_ERROR(written_->Wait());
      RETURN_IF_ERROR(reader_->Copy(weights, host_.get(), bytes_, stream));
      // Waits for the copy, because the next Freeze may overwrite `host_` at any time.
      RETURN_IF_ERROR(reader_->Synchronize(stream));
    }
    return version_;
  }

 private:
  std::shared_ptr<Device> writer_;
  std::shared_ptr<Device> reader_;
  int64_t bytes_ = 0;
  Memory host_;
  std::mutex mutex_;  // Guards all below, and what `host_` holds.
  std::unique_ptr<Event> written_;
  int64_t version_ = 0;
  bool has_update_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_INFERENCE_FROZEN_WEIGHTS_H_
