// A stream on which LibTorch work runs.
#ifndef ROLLPACK_LEARNER_LANE_H_
#define ROLLPACK_LEARNER_LANE_H_

#include <functional>
#include <memory>
#include <utility>

#include <absl/status/statusor.h>

#include "rollpack/device.h"

namespace rollpack {

// Serves one thread at a time. Work may run after the call that gave it has returned, so it holds
// by value whatever changes. What LibTorch throws comes back as a Status.
class Lane {
 public:
  using Work = std::function<void()>;
  using Graph = std::function<absl::Status()>;
  // A stop cannot take back the updates that are queued on a GPU, so only so many ever are.
  static constexpr int kMostQueued = 16;

  virtual ~Lane() = default;

  const std::shared_ptr<Device>& device() const { return device_; }
  Stream stream() const { return stream_.get(); }

  virtual absl::Status Run(const Work& work) = 0;
  // Makes work repeatable at the cost of one launch. It must use fixed shapes and addresses, and
  // read nothing on the host. Capturing runs it, perhaps a few times, so restore what it changes.
  // No other thread may use the device meanwhile. kResourceExhausted if memory does not suffice.
  virtual absl::StatusOr<Graph> Capture(Work work) = 0;

  // Sleeps until all that was given to the stream is done.
  absl::Status Finish() {
    const absl::Status recorded = finished_->Record(stream());
    return recorded.ok() ? finished_->Wait() : recorded;
  }

  struct Parts {
    std::shared_ptr<Device> device;
    OwnedStream stream;
    std::unique_ptr<Event> event;

    static absl::StatusOr<Parts> Create(std::shared_ptr<Device> device, Device::Priority priority);
  };

 protected:
  explicit Lane(Parts parts)
      : device_(std::move(parts.device)),
        stream_(std::move(parts.stream)),
        finished_(std::move(parts.event)) {}

 private:
  std::shared_ptr<Device> device_;
  OwnedStream stream_;
  std::unique_ptr<Event> finished_;
};

absl::StatusOr<std::unique_ptr<Lane>> OpenLane(std::shared_ptr<Device> device,
                                               Device::Priority priority);

// Runs `work` now, and turns an exception into a Status.
absl::Status CatchTorchErrors(const Lane::Work& work);

// What LibTorch has taken of a GPU's memory, and the most that it may take.
int64_t TorchBytes(const Device& gpu);
void LimitTorchBytes(const Device& gpu, int64_t bytes);

// How many threads LibTorch uses inside one CPU operation.
void SetTorchThreads(int threads);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LANE_H_
