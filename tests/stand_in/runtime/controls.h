// What a test may ask of the stand-in. Python reaches these through ctypes.CDLL(None).
#ifndef ROLLPACK_TESTS_STAND_IN_RUNTIME_CONTROLS_H_
#define ROLLPACK_TESTS_STAND_IN_RUNTIME_CONTROLS_H_

#include <cstdint>

extern "C" {

// This process's count so far, by its key in the file of counts, such as "h2d_copies".
int64_t StandInCount(const char* key);
// The next call of this name, such as "cudaMalloc", returns `error` and does nothing.
void StandInFailNext(const char* call, int error);
// Allocations fail from now on if they would take a GPU's memory in use beyond `bytes`.
void StandInSetMemory(int64_t bytes);
// Work that `stream` is given from now on waits this long, as if behind a slow kernel.
void StandInDelay(void* stream, double seconds);
}

#endif  // ROLLPACK_TESTS_STAND_IN_RUNTIME_CONTROLS_H_
