// Passes weights from the training stream to the inference stream, so that inference never sees a
// half-finished update.
#ifndef ROLLPACK_LEARNER_INFERENCE_WEIGHT_EXCHANGE_H_
#define ROLLPACK_LEARNER_INFERENCE_WEIGHT_EXCHANGE_H_

#include <cstdint>
#include <memory>
#include <mutex>

#include <absl/status/statusor.h>

#include "rollpack/device.h"

namespace rollpack {

// Where a policy gets its weights from.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // Queues a copy of the newest weights into `weights` on `stream`, if they have changed, and
  // returns their version.
  virtual absl::StatusOr<int64_t> Take(void* weights, Stream stream) = 0;
};

// One buffer on the device, shared by one writer and one reader. Events order their copies, so
// neither thread waits for the device.
class WeightExchange final : public WeightSource {
 public:
  static absl::StatusOr<std::shared_ptr<WeightExchange>> Create(std::shared_ptr<Device> device,
                                                                int64_t bytes);

  // Copies `weights` after the work that is already queued on `stream`.
  absl::Status Publish(const void* weights, int64_t version, Stream stream);
  absl::StatusOr<int64_t> Take(void* weights, Stream stream) override;

 private:
  WeightExchange() = default;

  std::shared_ptr<Device> device_;
  int64_t bytes_ = 0;
  Memory buffer_;
  std::mutex mutex_;  // Guards all below.
  std::unique_ptr<Event> written_;
  std::unique_ptr<Event> read_;
  int64_t version_ = 0;
  bool has_update_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_INFERENCE_WEIGHT_EXCHANGE_H_
