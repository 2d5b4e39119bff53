// The small interface to a CPU or a GPU that the feed and inference are written against.
#ifndef ROLLPACK_DEVICE_H_
#define ROLLPACK_DEVICE_H_

#include <chrono>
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

// Marks a point in a stream's work. An event that was never recorded counts as reached.
class Event {
 public:
  virtual ~Event() = default;

  virtual absl::Status Record(Stream stream) = 0;
  // Work that is given to `stream` from now on runs after the latest recorded point.
  virtual absl::Status Precede(Stream stream) = 0;
  // Sleeps until the latest recorded point is reached.
  virtual absl::Status Wait() = 0;
  // Internal. As Wait, but gives up after `limit`. Returns whether the point was reached.
  virtual absl::StatusOr<bool> WaitFor(std::chrono::duration<double> limit) = 0;
  // Whether Wait would return at once.
  virtual bool Reached() = 0;
  // Internal. The seconds that passed on the device between `earlier` and this event. Both must
  // come from CreateTimedEvent, and must have been reached.
  virtual absl::StatusOr<double> SecondsSince(const Event& earlier) const = 0;
};

struct CopyRangesJob;
struct PackJob;
struct UnpackJob;

// Any thread may call any method. Get a device from Open. Other projects should not derive from
// this class.
class Device {
 public:
  enum class Priority : uint8_t { kNormal, kHigh };
  // Internal. What a forked child finds in place of pinned memory.
  enum class InChild : uint8_t { kCopy, kNothing };

  // "cpu", "cuda", "cuda:N", or "auto" for the first GPU if there is one.
  static absl::StatusOr<std::shared_ptr<Device>> Open(const std::string& name);

  virtual ~Device() = default;

  // "cpu" or "cuda:N".
  virtual std::string name() const = 0;
  // The N of that name, or -1.
  int index() const;
  // Whether the device works on host memory, so that nothing needs a second copy.
  virtual bool is_host() const = 0;

  // Allocates zeroed host memory for asynchronous copies. It is pinned if the device is a GPU, and
  // a forked child gets an unpinned copy of it.
  virtual absl::StatusOr<Memory> AllocateHost(int64_t bytes) = 0;
  // Internal. Pins whole pages of host memory for as long as the result lives. The pages keep their
  // contents.
  virtual absl::StatusOr<Memory> Pin(const Memory& pages, int64_t bytes, InChild in_child) = 0;
  // Device memory with unspecified contents.
  virtual absl::StatusOr<Memory> Allocate(int64_t bytes) = 0;
  // Internal.
  virtual absl::StatusOr<int64_t> FreeBytes() = 0;
  // Internal. The address at which kernels find pinned memory.
  virtual absl::StatusOr<std::byte*> Map(std::byte* host) = 0;
  virtual absl::StatusOr<OwnedStream> CreateStream(Priority priority) = 0;
  // Internal. Whether the handle names a different stream on each thread, as cudaStreamPerThread
  // does. Later work on the default stream runs after the work of all those streams.
  virtual bool IsPerThread(Stream /*stream*/) const { return false; }
  // Internal. While the result lives, this device is the calling thread's current device for other
  // libraries, and their calls on that thread do not disturb a graph that another thread is
  // capturing.
  virtual std::shared_ptr<void> MakeCurrent() { return nullptr; }
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateEvent() = 0;
  // Internal. Creates an event that stores the time at which it is reached. Recording such an event
  // is slower.
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateTimedEvent() = 0;

  // Starts one asynchronous copy, in any direction. Leave the source and the destination alone
  // until an event recorded after the copy is reached.
  virtual absl::Status Copy(void* to, const void* from, int64_t bytes, Stream stream) = 0;
  // Internal: the replay buffer's kernels.
  virtual absl::Status Unpack(const UnpackJob& job, Stream stream) = 0;
  virtual absl::Status Pack(const PackJob& job, Stream stream) = 0;
  virtual absl::Status CopyRanges(const CopyRangesJob& job, Stream stream) = 0;
  // Waits for all work on a stream. It returns sooner than Event::Wait, but keeps a core busy.
  virtual absl::Status Synchronize(Stream stream) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_DEVICE_H_
