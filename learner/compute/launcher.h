// Runs kernels on a device, and makes the arrays that they work on.
#ifndef ROLLPACK_LEARNER_COMPUTE_LAUNCHER_H_
#define ROLLPACK_LEARNER_COMPUTE_LAUNCHER_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/compute/kernel.h"
#include "rollpack/block.h"

namespace rollpack {

// A field's elements, for a kernel. Null if the block has no such field.
template <typename T>
T* ArrayOf(const Block& block, std::string_view field) {
  const std::optional<size_t> found = block.spec().Find(field);
  return found ? reinterpret_cast<T*>(block.data(*found)) : nullptr;
}
// The elements of a block whose only field is float32.
inline float* FloatsOf(const Block& block) { return reinterpret_cast<float*>(block.data(0)); }

// Use inside the Run or the Capture of the ComputeStream that owns `stream`.
class Launcher {
 public:
  Launcher(std::shared_ptr<Device> device, Stream stream)
      : device_(std::move(device)), stream_(stream), on_gpu_(device_->index() >= 0) {}

  bool on_gpu() const { return on_gpu_; }
  Stream stream() const { return stream_; }

  // Queues a kernel on a GPU, with up to `teams` teams. On the CPU, runs the kernel.
  template <typename Kernel>
  absl::Status Launch(const Kernel& kernel, [[maybe_unused]] int64_t teams = 1) const {
#ifdef ROLLPACK_WITH_CUDA
    if (on_gpu_) return StatusOf(LaunchOnGpu(kernel, TeamsLaunched(teams), stream_));
#endif
    kernel(Team());
    return absl::OkStatus();
  }
  // How many teams Launch runs when it is asked for `teams`.
  int32_t TeamsLaunched(int64_t teams) const {
    return on_gpu_ ? static_cast<int32_t>(std::clamp<int64_t>(teams, 1, Team::kMaxCount)) : 1;
  }
  // The teams that give each of `items` items a thread.
  static int64_t TeamsFor(int64_t items) { return (items - 1) / Team::kGpuThreads + 1; }

  // A new block on the device, with unspecified contents, or with zeros.
  absl::StatusOr<Block> Allocate(std::vector<Field> fields, int64_t rows) const;
  absl::StatusOr<Block> Zeros(std::vector<Field> fields, int64_t rows) const;
  absl::Status Clear(const Block& block) const;

 private:
  static absl::Status StatusOf(int cuda_error);

  std::shared_ptr<Device> device_;
  Stream stream_;
  bool on_gpu_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_COMPUTE_LAUNCHER_H_
