// A snapshot of a policy's weights, for evaluation on any device.
#ifndef ROLLPACK_LEARNER_FROZEN_WEIGHTS_H_
#define ROLLPACK_LEARNER_FROZEN_WEIGHTS_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "learner/weight_exchange.h"
#include "schema/status.h"

namespace rollpack {

// It lies in pinned memory. The writer's stream fills it without anyone waiting, and the reader's
// thread waits for that.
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

  // Copies `weights` as they will be at this point of `stream`.
  absl::Status Freeze(const void* weights, int64_t version, Stream stream) {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(writer_->Copy(host_.get(), weights, bytes_, stream));
    version_ = version;
    fresh_ = true;
    return written_->Record(stream);
  }

  absl::StatusOr<int64_t> Take(void* weights, Stream stream) override {
    const std::lock_guard lock(mutex_);
    if (std::exchange(fresh_, false)) {
      RETURN_IF_ERROR(written_->Wait());
      RETURN_IF_ERROR(reader_->Copy(weights, host_.get(), bytes_, stream));
      RETURN_IF_ERROR(reader_->Synchronize(stream));  // The next snapshot may come at any time.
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
  bool fresh_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_FROZEN_WEIGHTS_H_
