// Passes weights from the trainer's stream to inference's, so that neither sees half an update.
#ifndef ROLLPACK_LEARNER_WEIGHT_EXCHANGE_H_
#define ROLLPACK_LEARNER_WEIGHT_EXCHANGE_H_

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

  // Brings `weights` up to date in the order of `stream`, and returns their version.
  virtual absl::StatusOr<int64_t> Take(void* weights, Stream stream) = 0;
};

// One buffer on the device, between one writer and one reader. Neither waits on the host.
class WeightExchange final : public WeightSource {
 public:
  static absl::StatusOr<std::shared_ptr<WeightExchange>> Create(std::shared_ptr<Device> device,
                                                                int64_t bytes);

  // Copies `weights` as they will be at this point of `stream`.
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
  bool fresh_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_WEIGHT_EXCHANGE_H_
