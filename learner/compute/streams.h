// The compute streams that need no framework.
#ifndef ROLLPACK_LEARNER_COMPUTE_STREAMS_H_
#define ROLLPACK_LEARNER_COMPUTE_STREAMS_H_

#include <memory>
#include <utility>

#include <absl/status/statusor.h>

#include "rollpack/learner/compute_stream.h"

namespace rollpack {

// Runs each piece of work at once, on the calling thread.
class HostComputeStream : public ComputeStream {
 public:
  explicit HostComputeStream(Parts parts) : ComputeStream(std::move(parts)) {}

  absl::Status Run(const Work& work) override { return work(); }

  absl::StatusOr<Graph> Capture(Work work) final {
    RETURN_IF_ERROR(Run(work));
    return [this, work = std::move(work)] { return Run(work); };
  }
};

// Captures with the CUDA runtime alone, so captured work may not use LibTorch.
absl::StatusOr<std::unique_ptr<ComputeStream>> OpenGpuComputeStream(ComputeStream::Parts parts);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_COMPUTE_STREAMS_H_
