#include "tests/stand_in/runtime/process.h"

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "tests/stand_in/runtime/controls.h"

namespace stand_in {
namespace {

std::atomic<bool> is_bad_fork = false;
std::array<bool, kMaxGpus> has_context = {};
thread_local cudaError_t last_error = cudaSuccess;

std::map<std::string, cudaError_t>& PlannedErrors() {
  static auto& errors = Immortal<std::map<std::string, cudaError_t>>();
  return errors;
}

}  // namespace

void Fail(const std::string& fault) {
  std::fprintf(stderr, "stand-in: %s\n", fault.c_str());
  std::abort();
}

int64_t Setting(const std::string& name, int64_t otherwise) {
  const char* const value = std::getenv(("STAND_IN_" + name).c_str());
  return value == nullptr ? otherwise : std::stoll(value);
}

std::mutex& Mutex() {
  static auto& mutex = Immortal<std::mutex>();
  return mutex;
}

cudaError_t Call(const char* name, const std::function<cudaError_t()>& body, const void* caller) {
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { is_bad_fork = true; });
  if (is_bad_fork && IsInPyTorch(caller)) return cudaErrorInitializationError;
  if (is_bad_fork) Fail(std::string(name) + " was called after a fork");
  const std::lock_guard lock(Mutex());
  const auto planned = PlannedErrors().extract(name);
  const cudaError_t error = planned ? planned.mapped() : body();
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

bool IsBadFork() { return is_bad_fork; }

bool IsInPyTorch(const void* return_address) {
  Dl_info found = {};
  return dladdr(return_address, &found) != 0 &&
         (std::strstr(found.dli_fname, "libc10_cuda") != nullptr ||
          std::strstr(found.dli_fname, "libtorch_") != nullptr);
}

int& ThreadGpu() {
  thread_local int gpu = -1;
  return gpu;
}

int UseGpu() {
  if (ThreadGpu() < 0) ThreadGpu() = 0;
  if (!std::exchange(has_context[ThreadGpu()], true)) Count(Counter::kContexts);
  return ThreadGpu();
}

bool HasContext(int gpu) { return has_context.at(gpu); }

}  // namespace stand_in

cudaError_t cudaGetLastError() { return std::exchange(stand_in::last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return stand_in::last_error; }

void StandInFailNext(const char* call, int error) {
  const std::lock_guard lock(stand_in::Mutex());
  stand_in::PlannedErrors()[call] = static_cast<cudaError_t>(error);
}
