// What all calls to the stand-in share: one lock, one way to fail, the settings and the counts.
// docs/stand-in.md describes the stand-in as a whole.
#ifndef ROLLPACK_TESTS_STAND_IN_RUNTIME_PROCESS_H_
#define ROLLPACK_TESTS_STAND_IN_RUNTIME_PROCESS_H_

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include <cuda_runtime_api.h>

namespace stand_in {

inline constexpr int kMaxGpus = 2;

// Prints "stand-in: " and the fault, and aborts, so that no caller can ignore it.
[[noreturn]] void Fail(const std::string& fault);

// The value of the environment variable STAND_IN_<name>.
int64_t Setting(const std::string& name, int64_t otherwise);

// Guards all of the stand-in's state. Queued work runs under it, unless that work lets go of it.
std::mutex& Mutex();

// Lets go of the lock for a scope.
class Unlocked {
 public:
  Unlocked() { Mutex().unlock(); }
  ~Unlocked() { Mutex().lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
};

// Runs the body of the CUDA call `name` under the lock, unless a test has asked for it to fail.
// After a fork it fails, except that PyTorch's destructors get CUDA's error, which they ignore.
cudaError_t Call(const char* name, const std::function<cudaError_t()>& body,
                 const void* caller = __builtin_return_address(0));

// Whether this process is a fork of one that had used CUDA.
bool IsBadFork();

// Whether a return address lies in one of PyTorch's libraries.
bool IsInPyTorch(const void* return_address);

// The calling thread's GPU, or -1 while the thread has no context.
int& ThreadGpu();
// The calling thread's GPU, which gets a context now if it had none. That is GPU 0 by default.
int UseGpu();
bool HasContext(int gpu);

enum class Counter : uint8_t {
  kH2dCopies,
  kD2hCopies,
  kD2dCopies,
  kH2dBytes,
  kD2hBytes,
  kLaunches,
  kGraphLaunches,
  kGraphNodes,
  kHostWaits,
  kPolls,
  kContexts,
};
void Count(Counter counter, int64_t amount = 1);

// For an object that calls may still use while the process exits.
template <typename T, typename... Arguments>
T& Immortal(Arguments... arguments) {
  return *new T(arguments...);
}

}  // namespace stand_in

#endif  // ROLLPACK_TESTS_STAND_IN_RUNTIME_PROCESS_H_
