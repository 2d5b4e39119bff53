#include "learner/inference/weight_exchange.h"

#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {

absl::StatusOr<std::shared_ptr<WeightExchange>> WeightExchange::Create(
    std::shared_ptr<Device> device, int64_t bytes) {
  std::shared_ptr<WeightExchange> exchange(new WeightExchange);
  ASSIGN_OR_RETURN(exchange->buffer_, device->Allocate(bytes));
  ASSIGN_OR_RETURN(exchange->written_, device->CreateEvent());
  ASSIGN_OR_RETURN(exchange->read_, device->CreateEvent());
  exchange->device_ = std::move(device);
  exchange->bytes_ = bytes;
  return exchange;
}

absl::Status WeightExchange::Publish(const void* weights, int64_t version, Stream stream) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(read_->Precede(stream));
  RETURN_IF_ERROR(device_->Copy(buffer_.get(), weights, bytes_, stream));
  version_ = version;
  has_update_ = true;
  return written_->Record(stream);
}

absl::StatusOr<int64_t> WeightExchange::Take(void* weights, Stream stream) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_update_, false)) {
    RETURN_IF_ERROR(written_->Precede(stream));
    RETURN_IF_ERROR(device_->Copy(weights, buffer_.get(), bytes_, stream));
    RETURN_IF_ERROR(read_->Record(stream));
  }
  return version_;
}

}  // namespace rollpack
