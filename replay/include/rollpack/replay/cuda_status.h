// Conversions between the CUDA runtime's types and rollpack's.
#ifndef ROLLPACK_REPLAY_CUDA_STATUS_H_
#define ROLLPACK_REPLAY_CUDA_STATUS_H_

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>
#include <cuda_runtime_api.h>

#include "rollpack/device.h"

namespace rollpack {

inline absl::Status CheckCuda(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Clears the error, or this thread's next kernel launch would report it.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat(what, ": ", cudaGetErrorString(error))};
}

inline cudaStream_t AsCuda(Stream stream) { return static_cast<cudaStream_t>(stream); }

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_CUDA_STATUS_H_
