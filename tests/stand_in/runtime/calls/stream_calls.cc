// The runtime's calls for streams and events.

#include <optional>

#include "tests/stand_in/runtime/capture.h"
#include "tests/stand_in/runtime/process.h"
#include "tests/stand_in/runtime/streams.h"

namespace stand_in {
namespace {

struct Event {
  int gpu = 0;
  bool timed = false;
  Clock point = {};
  std::shared_ptr<std::optional<Time>> time = nullptr;
  // If it was last recorded in a capture, `point` is among that graph's nodes.
  std::optional<std::weak_ptr<Capture>> capture = std::nullopt;
};

Event& EventOf(cudaEvent_t handle) { return *reinterpret_cast<Event*>(handle); }

cudaError_t Record(Event& event, Stream& stream) {
  if (event.gpu != stream.gpu) Fail("an event was recorded on a stream of the wrong device");
  if (stream.capture) {
    event.capture = stream.capture;
    event.point = stream.captured;
    return cudaSuccess;
  }
  if (event.timed) {
    event.time = std::make_shared<std::optional<Time>>();
    Submit(stream, [&] { return [time = event.time] { *time = Time::clock::now(); }; });
  }
  event.capture.reset();
  event.point = EndOf(stream);
  return cudaSuccess;
}

cudaError_t WaitEvent(Stream& stream, const Event& event) {
  if (!event.capture) {
    if (stream.capture && event.point.size() > 0) {
      Fail("waiting for work outside the graph is illegal during a capture");
    }
    stream.clock.Join(event.point);
    return cudaSuccess;
  }
  const std::shared_ptr<Capture> capture = event.capture->lock();
  if (!capture) Fail("a stream waits for an event of a capture that has ended");
  if (stream.capture != capture) {
    CheckNotCapturing(stream, "joining a second graph");
    stream.capture = capture;
    capture->streams.push_back(&stream);
  }
  stream.captured.Join(event.point);
  return cudaSuccess;
}

// The points that the host may ask about.
const Clock& PointOf(cudaEvent_t handle, const char* call) {
  CheckNoCaptureForbids(call);
  if (EventOf(handle).capture) Fail(std::string(call) + " is illegal on an event of a capture");
  return EventOf(handle).point;
}
const Clock& PointOf(cudaStream_t handle, const char* call) {
  CheckNoCaptureForbids(call);
  CheckNotCapturing(StreamOf(handle), call);
  return EndOf(StreamOf(handle));
}

template <typename Handle>
cudaError_t Synchronize(const char* call, Handle handle) {
  return Call(call, [&] {
    HostWait(PointOf(handle, call));
    return cudaSuccess;
  });
}

template <typename Handle>
cudaError_t Query(const char* call, Handle handle) {
  return Call(call, [&] { return Poll(PointOf(handle, call)) ? cudaSuccess : cudaErrorNotReady; });
}

}  // namespace
}  // namespace stand_in

using stand_in::Call;
using stand_in::EventOf;
using stand_in::StreamOf;
using stand_in::UseGpu;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUDA's names are in camel case.

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return Call(__func__, [&] {
    *stream = reinterpret_cast<cudaStream_t>(
        new stand_in::Stream{UseGpu(), priority, (flags & cudaStreamNonBlocking) == 0});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return Call(__func__, [&] {
    *priority = StreamOf(stream).priority;
    return cudaSuccess;
  });
}

// The stream itself stays, as its queued work must still run.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Call(__func__, [&] {
    stand_in::CheckNotCapturing(StreamOf(stream), "cudaStreamDestroy");
    StreamOf(stream).destroyed = true;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return Call(__func__, [&] { return stand_in::WaitEvent(StreamOf(stream), EventOf(event)); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return stand_in::Synchronize(__func__, stream);
}
cudaError_t cudaStreamQuery(cudaStream_t stream) { return stand_in::Query(__func__, stream); }

cudaError_t cudaDeviceSynchronize() {
  return Call(__func__, [&] {
    stand_in::CheckGpuIsNotCapturing(UseGpu(), "cudaDeviceSynchronize");
    stand_in::HostWait(stand_in::EndOfGpu(UseGpu()));
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Call(__func__, [&] {
    *event = reinterpret_cast<cudaEvent_t>(
        new stand_in::Event{UseGpu(), (flags & cudaEventDisableTiming) == 0});
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Call(__func__, [&] {
    delete &EventOf(event);
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call(__func__, [&] { return stand_in::Record(EventOf(event), StreamOf(stream)); });
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return stand_in::Synchronize(__func__, event);
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return stand_in::Query(__func__, event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Call(__func__, [&] {
    const auto& from = EventOf(start).time;
    const auto& to = EventOf(end).time;
    if (!from || !to) return cudaErrorInvalidResourceHandle;
    if (!*from || !*to) return cudaErrorNotReady;
    *milliseconds = std::chrono::duration<float, std::milli>(**to - **from).count();
    return cudaSuccess;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
