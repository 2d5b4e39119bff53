// What the benchmark needs of a device beyond rollpack::Device.
#ifndef ROLLPACK_BENCH_TRANSFER_GPU_CALLS_H_
#define ROLLPACK_BENCH_TRANSFER_GPU_CALLS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "bench/transfer/scatter.h"
#include "rollpack/device.h"

namespace rollpack {

// On any device but a GPU, the host waits for the stream and does the work.
class GpuCalls {
 public:
  struct Copies {
    std::vector<void*> to;
    std::vector<const void*> from;
    std::vector<size_t> bytes;
  };

  // Creates a stream. If the device is a GPU, also makes it the calling thread's current GPU.
  static absl::StatusOr<GpuCalls> Create(const std::shared_ptr<Device>& device);

  bool is_gpu() const { return is_gpu_; }
  Stream stream() const { return stream_.get(); }
  absl::Status Finish() const { return device_->Synchronize(stream()); }

  // cudaMemcpyBatchAsync. Needs a GPU.
  absl::Status CopyAll(const Copies& copies) const;
  // Zeroes `all`, and then does the jobs.
  absl::Status Scatter(std::span<std::byte> all, std::span<const ScatterJob> jobs) const;
  // Keeps the device busy for the given time, to simulate a training step.
  absl::Status Busy(double microseconds) const;

 private:
  std::shared_ptr<Device> device_;
  OwnedStream stream_;
  bool is_gpu_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_TRANSFER_GPU_CALLS_H_
