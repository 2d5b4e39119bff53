#include "tests/stand_in/runtime/streams.h"

#include <algorithm>
#include <array>
#include <exception>
#include <thread>
#include <utility>

#include "tests/stand_in/runtime/capture.h"
#include "tests/stand_in/runtime/controls.h"
#include "tests/stand_in/runtime/process.h"

namespace stand_in {
namespace {

// As on a GPU, a launch blocks once so many are pending.
constexpr size_t kMaxQueued = 1024;

struct Scheduler {
  std::vector<Stream*> streams;  // By index.
  std::array<Stream, kMaxGpus> default_streams = {Stream{.gpu = 0}, Stream{.gpu = 1}};
  Clock host;
  Clock polled;  // What the host has asked about, and was told is not ready.
};

thread_local Running running;

Scheduler& TheScheduler() {
  static auto& scheduler = Immortal<Scheduler>();
  return scheduler;
}

// Whether all work up to a point has run, leaving aside that of the stream `but`.
bool HasRun(const Clock& point, const Stream* but = nullptr) {
  const std::vector<Stream*>& streams = TheScheduler().streams;
  for (size_t i = 0; i < point.size(); ++i) {
    if (streams[i] != but && streams[i]->done < point[i]) return false;
  }
  return true;
}

// Runs one piece of work, chosen at random from all that may run and lie before `point`, if that
// is given. Returns whether there was any.
bool RunOne(const Clock* point) {
  Scheduler& scheduler = TheScheduler();
  const Time now = std::chrono::steady_clock::now();
  Stream* chosen = nullptr;
  uint64_t candidates = 0;
  for (Stream* stream : scheduler.streams) {
    if (stream->queue.empty() || stream->is_running ||
        (point != nullptr && stream->done >= (*point)[stream->index])) {
      continue;
    }
    const Stream::Queued& next = stream->queue.front();
    if (next.not_before > now || !HasRun(next.clock, stream)) continue;
    if (Random()() % ++candidates == 0) chosen = stream;
  }
  if (chosen == nullptr) return false;
  const Stream::Queued& next = chosen->queue.front();
  running = {chosen, &next.clock};
  chosen->is_running = true;
  try {
    next.work();
  } catch (const std::exception& error) {
    Fail(std::string("queued work failed: ") + error.what());
  }
  chosen->queue.pop_front();
  chosen->is_running = false;
  ++chosen->done;
  return true;
}

// On average it runs about half as much work as is submitted, so streams fall behind.
void MaybeRunAhead(const Stream& stream) {
  if (Random()() % 8 != 0) return;
  for (uint64_t left = 1 + Random()() % 8; left > 0 && RunOne(&stream.clock);) --left;
}

}  // namespace

void Clock::Tick(size_t stream) {
  if (stream >= size()) counts_.resize(stream + 1);
  ++counts_[stream];
}

void Clock::Join(const Clock& other) {
  if (other.size() > size()) counts_.resize(other.size());
  for (size_t i = 0; i < other.size(); ++i) counts_[i] = std::max(counts_[i], other[i]);
}

Stream& StreamOf(cudaStream_t handle) {
  Scheduler& scheduler = TheScheduler();
  auto* stream = reinterpret_cast<Stream*>(handle);
  if (handle == nullptr || handle == cudaStreamLegacy) {
    stream = &scheduler.default_streams[UseGpu()];
  } else if (handle == cudaStreamPerThread) {
    thread_local std::array<Stream*, kMaxGpus> own = {};
    const int gpu = UseGpu();
    if (own[gpu] == nullptr) own[gpu] = new Stream{.gpu = gpu, .blocking = true};
    stream = own[gpu];
  }
  if (stream->destroyed) Fail("a stream was used after it was destroyed");
  if (stream->index < 0) {
    stream->index = static_cast<int>(scheduler.streams.size());
    scheduler.streams.push_back(stream);
  }
  return *stream;
}

Stream& StreamOnThisGpu(cudaStream_t handle, const char* call) {
  Stream& stream = StreamOf(handle);
  if (stream.gpu != UseGpu()) Fail(std::string(call) + " was given a stream of the wrong device");
  return stream;
}

const Clock& EndOf(Stream& stream) {
  Scheduler& scheduler = TheScheduler();
  const Stream& default_stream = scheduler.default_streams[stream.gpu];
  if (stream.blocking) stream.clock.Join(default_stream.clock);
  if (&stream != &default_stream) return stream.clock;
  for (const Stream* other : scheduler.streams) {
    if (other->gpu != stream.gpu || !other->blocking) continue;
    if (other->capture) Fail("the default stream was used during a blocking stream's capture");
    stream.clock.Join(other->clock);
  }
  return stream.clock;
}

Clock EndOfGpu(int gpu) {
  Clock end;
  for (const Stream* stream : TheScheduler().streams) {
    if (stream->gpu == gpu) end.Join(stream->clock);
  }
  return end;
}

void Submit(Stream& stream, Command command, bool is_launch) {
  if (stream.capture) {
    stream.capture->nodes.push_back(std::move(command));
    stream.captured.Tick(stream.index);
    return;
  }
  if (is_launch) Count(Counter::kLaunches);
  EndOf(stream);
  stream.clock.Join(HostClock());
  stream.clock.Tick(stream.index);
  stream.queue.push_back({command(), stream.clock, stream.busy_until});
  MaybeRunAhead(stream);
  if (stream.queue.size() > kMaxQueued) RunUntil(stream.queue.front().clock);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's clock may move meanwhile.
void RunUntil(Clock point) {
  while (!HasRun(point)) {
    if (RunOne(&point)) continue;
    const Unlocked unlocked;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): as above.
void Learn(Clock point) {
  RunUntil(point);
  TheScheduler().host.Join(point);
}

void HostWait(const Clock& point) {
  Count(Counter::kHostWaits);
  Learn(point);
}

// The first poll of some work finds it as late as it is. The second finds the GPU caught up.
// NOLINTNEXTLINE(performance-unnecessary-value-param): as above.
bool Poll(Clock point) {
  Scheduler& scheduler = TheScheduler();
  if (!HasRun(point) && !HasRun(scheduler.polled)) {
    while (RunOne(nullptr)) continue;
  }
  const bool reached = HasRun(point);
  (reached ? scheduler.host : scheduler.polled).Join(point);
  if (!reached) Count(Counter::kPolls);
  return reached;
}

const Clock& HostClock() { return TheScheduler().host; }
const Running& RunningWork() { return running; }

std::mt19937_64& Random() {
  static std::mt19937_64 random(Setting("SEED", 0));
  return random;
}

}  // namespace stand_in

void StandInDelay(void* stream, double seconds) {
  using namespace std::chrono;  // NOLINT(google-build-using-namespace)
  stand_in::Call(__func__, [&] {
    stand_in::Stream& slow = stand_in::StreamOf(static_cast<cudaStream_t>(stream));
    slow.busy_until = std::max(slow.busy_until, steady_clock::now()) +
                      duration_cast<nanoseconds>(duration<double>(seconds));
    stand_in::Submit(slow, [] { return [] {}; }, /*is_launch=*/true);
    return cudaSuccess;
  });
}
