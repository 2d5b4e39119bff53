// A device stream on which networks run, and on which their work can be recorded and replayed.
#ifndef ROLLPACK_LEARNER_COMPUTE_STREAM_H_
#define ROLLPACK_LEARNER_COMPUTE_STREAM_H_

#include <functional>
#include <memory>
#include <utility>

#include <absl/status/statusor.h>

#include "rollpack/device.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// Use from one thread at a time. Work may run after the call that queued it has returned, so the
// work must capture by value anything that changes.
class ComputeStream {
 public:
  using Work = std::function<absl::Status()>;
  using Graph = std::function<absl::Status()>;
  // The most updates to queue on a GPU at once. Queued updates cannot be cancelled, so this limit
  // bounds how long a stop takes.
  static constexpr int kMaxQueued = 16;

  virtual ~ComputeStream() = default;

  const std::shared_ptr<Device>& device() const { return device_; }
  Stream stream() const { return stream_.get(); }

  virtual absl::Status Run(const Work& work) = 0;
  // On a GPU, records `work` once as a CUDA graph, which the result replays with one launch. On the
  // CPU the result is an ordinary call. `work` must use fixed shapes and addresses, and read
  // nothing on the host. Capture runs `work`, perhaps several times, so the caller must restore any
  // state that `work` changes. No other thread may use the device meanwhile. kResourceExhausted if
  // memory runs out.
  virtual absl::StatusOr<Graph> Capture(Work work) = 0;

  // Sleeps until all the work queued on the stream is done.
  absl::Status Finish() {
    const absl::Status recorded = finished_->Record(stream());
    return recorded.ok() ? finished_->Wait() : recorded;
  }

  struct Parts {
    std::shared_ptr<Device> device;
    OwnedStream stream;
    std::unique_ptr<Event> event;

    static absl::StatusOr<Parts> Create(std::shared_ptr<Device> device, Device::Priority priority) {
      ASSIGN_OR_RETURN(OwnedStream stream, device->CreateStream(priority));
      ASSIGN_OR_RETURN(std::unique_ptr<Event> event, device->CreateEvent());
      return Parts{std::move(device), std::move(stream), std::move(event)};
    }
  };

 protected:
  explicit ComputeStream(Parts parts)
      : device_(std::move(parts.device)),
        stream_(std::move(parts.stream)),
        finished_(std::move(parts.event)) {}

 private:
  std::shared_ptr<Device> device_;
  OwnedStream stream_;
  std::unique_ptr<Event> finished_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_COMPUTE_STREAM_H_
