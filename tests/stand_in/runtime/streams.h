// Streams as queues of work that runs late. The stand-in has no thread of its own: work runs when
// the host waits for it, and now and then ahead of that, as STAND_IN_SEED decides. All of this
// needs the lock, and other threads may take the lock during any call that runs work.
#ifndef ROLLPACK_TESTS_STAND_IN_RUNTIME_STREAMS_H_
#define ROLLPACK_TESTS_STAND_IN_RUNTIME_STREAMS_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <vector>

#include <cuda_runtime_api.h>

namespace stand_in {

using Time = std::chrono::steady_clock::time_point;

// A vector clock: for each stream, how many pieces of its work come before some point. Two pieces
// of work are ordered only if the clock of one includes the other.
class Clock {
 public:
  int64_t operator[](size_t stream) const { return stream < size() ? counts_[stream] : 0; }
  size_t size() const { return counts_.size(); }
  void Tick(size_t stream);
  void Join(const Clock& other);

 private:
  std::vector<int64_t> counts_;
};

using Work = std::function<void()>;
// Called each time that some work is queued: once, or at each launch of the graph that captured it.
using Command = std::function<Work()>;

struct Capture;

struct Stream {
  struct Queued {
    Work work;
    Clock clock;  // Includes the work itself.
    Time not_before;
  };

  int gpu = 0;
  int priority = 0;
  bool blocking = false;  // Whether it takes turns with its GPU's default stream.
  bool destroyed = false;

  int index = -1;  // In clocks. It is given at the first use, as PyTorch leaves most streams idle.
  std::deque<Queued> queue = {};
  int64_t done = 0;
  bool is_running = false;  // Whether some thread is running the first in the queue.
  Clock clock = {};         // What its next work will follow.
  Time busy_until = {};     // The end of its latest delay.

  std::shared_ptr<Capture> capture = nullptr;  // Set while its work goes into a graph.
  Clock captured = {};                         // As `clock`, but of that graph's nodes.
};

// The stream that a handle means to the calling thread.
Stream& StreamOf(cudaStream_t handle);
// The same, for work that must go to the calling thread's GPU.
Stream& StreamOnThisGpu(cudaStream_t handle, const char* call);

// Queues a command's work, or adds the command to the graph that the stream is capturing.
void Submit(Stream& stream, Command command, bool is_launch = false);
// The point after all that the stream has been given.
const Clock& EndOf(Stream& stream);
Clock EndOfGpu(int gpu);

// Runs all work up to a point.
void RunUntil(Clock point);
// The same, and the host knows afterwards that the work is done.
void Learn(Clock point);
// The same, counted as a wait that the host asked for.
void HostWait(const Clock& point);
// Tells the host whether a point is reached. A point that is not moves closer with each poll.
bool Poll(Clock point);
// All that the host has been told is done.
const Clock& HostClock();

// The work that the calling thread is running.
struct Running {
  const Stream* stream = nullptr;
  const Clock* clock = nullptr;
};
const Running& RunningWork();

std::mt19937_64& Random();

}  // namespace stand_in

#endif  // ROLLPACK_TESTS_STAND_IN_RUNTIME_STREAMS_H_
