// Stream capture, and the calls that it forbids. All of this needs the lock.
#ifndef ROLLPACK_TESTS_STAND_IN_RUNTIME_CAPTURE_H_
#define ROLLPACK_TESTS_STAND_IN_RUNTIME_CAPTURE_H_

#include <thread>
#include <vector>

#include "tests/stand_in/runtime/streams.h"

namespace stand_in {

// A graph that is being captured. Its nodes are replayed in the order in which they were given.
struct Capture {
  uint64_t id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  std::vector<Stream*> streams;  // The first began the capture, and the others joined by events.
  std::vector<Command> nodes = {};
};

// Fails if a capture forbids the calling thread the calls that CUDA names "potentially unsafe":
// those that allocate, free, or wait for the GPU.
void CheckNoCaptureForbids(const char* call);
// Fails if any stream of this GPU is capturing, whatever the mode.
void CheckGpuIsNotCapturing(int gpu, const char* call);
void CheckNotCapturing(const Stream& stream, const char* call);

}  // namespace stand_in

#endif  // ROLLPACK_TESTS_STAND_IN_RUNTIME_CAPTURE_H_
