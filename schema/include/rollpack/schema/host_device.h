// Marks the functions that are compiled both for the host and into CUDA kernels.
#ifndef ROLLPACK_SCHEMA_HOST_DEVICE_H_
#define ROLLPACK_SCHEMA_HOST_DEVICE_H_

#ifdef __CUDACC__
#define ROLLPACK_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define ROLLPACK_HOST_DEVICE inline
#endif

#endif  // ROLLPACK_SCHEMA_HOST_DEVICE_H_
