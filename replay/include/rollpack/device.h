// The narrow view of an accelerator that the feed and inference are written against.
#ifndef ROLLPACK_DEVICE_H_
#define ROLLPACK_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

namespace rollpack {

// A queue of work that runs in order: on CUDA, a cudaStream_t. Null is the default stream.
using Stream = void*;
using OwnedStream = std::shared_ptr<void>;
using Memory = std::shared_ptr<std::byte>;

// Marks a point in a stream. One that was never recorded counts as reached.
class Event {
 public:
  virtual ~Event() = default;

  virtual absl::Status Record(Stream stream) = 0;
  // Work that is given to `stream` from now on runs after the latest recorded point.
  virtual absl::Status Precede(Stream stream) = 0;
  // Sleeps until the latest recorded point is reached.
  virtual absl::Status Wait() = 0;
  // Whether Wait would return at once.
  virtual bool Reached() = 0;
  // Internal. The device's time between two timed events that have been reached.
  virtual absl::StatusOr<double> SecondsSince(const Event& earlier) const = 0;
};

struct PackJob;
struct UnpackJob;

// Any thread may call any method. Devices come from Open: this is no base for other projects' own.
class Device {
 public:
  enum class Priority : uint8_t { kNormal, kHigh };

  // "cpu", "cuda", "cuda:N", or "auto" for the first GPU if there is one.
  static absl::StatusOr<std::shared_ptr<Device>> Open(const std::string& name);

  virtual ~Device() = default;

  // "cpu" or "cuda:N".
  virtual std::string name() const = 0;
  // The N of that name, or -1.
  int index() const;
  // Whether the device works on host memory, so that nothing needs a second copy.
  virtual bool is_host() const = 0;

  // Zeroed host memory that copies can use asynchronously: pinned, on a GPU.
  virtual absl::StatusOr<Memory> AllocateHost(int64_t bytes) = 0;
  // Device memory with unspecified contents.
  virtual absl::StatusOr<Memory> Allocate(int64_t bytes) = 0;
  // Internal.
  virtual absl::StatusOr<int64_t> FreeBytes() = 0;
  // Internal. The address at which kernels find memory from AllocateHost.
  virtual absl::StatusOr<std::byte*> Map(std::byte* host) = 0;
  virtual absl::StatusOr<OwnedStream> CreateStream(Priority priority) = 0;
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateEvent() = 0;
  // Internal. One that notes when it is reached, which makes recording it slower.
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateTimedEvent() = 0;

  // One asynchronous copy, in any direction. Leave both sides alone until an event after it.
  virtual absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) = 0;
  // Internal: the replay buffer's two kernels.
  virtual absl::Status Unpack(const UnpackJob& job, Stream stream) = 0;
  virtual absl::Status Pack(const PackJob& job, Stream stream) = 0;
  // Waits for all work on a stream. It answers sooner than Event::Wait, but keeps a core busy.
  virtual absl::Status Synchronize(Stream stream) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_DEVICE_H_
