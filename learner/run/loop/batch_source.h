// Where the trainer gets its batches: from a thread that samples ahead, or in lockstep with the
// actors.
#ifndef ROLLPACK_LEARNER_RUN_LOOP_BATCH_SOURCE_H_
#define ROLLPACK_LEARNER_RUN_LOOP_BATCH_SOURCE_H_

#include <chrono>
#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "learner/run/run_parts.h"

namespace rollpack {

// Destroying a source puts back the batches that it has sampled ahead.
class BatchSource {
 public:
  // Lockstep, if run.deterministic is set.
  static std::unique_ptr<BatchSource> For(const RunParts& parts, int64_t prefetch_depth);

  virtual ~BatchSource() = default;

  // kDeadlineExceeded means that no batch is ready. The trainer must then publish its weights
  // before it asks again.
  virtual absl::StatusOr<Batch> Next(std::chrono::milliseconds timeout) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_LOOP_BATCH_SOURCE_H_
