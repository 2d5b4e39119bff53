// Applies a client's Insert or Update to a buffer, as it arrives or as a log repeats it.
#ifndef ROLLPACK_SERVICE_SERVE_APPLY_WRITE_H_
#define ROLLPACK_SERVICE_SERVE_APPLY_WRITE_H_

#include <cstdint>

#include <absl/status/status.h>

#include "rollpack/replay_buffer.h"
#include "rollpack/service/pending_write.h"

namespace rollpack {

// Use each object with one buffer, whose fields it remembers.
class WriteApplier {
 public:
  // Never waits: kDeadlineExceeded means that the buffer cannot take the write yet.
  absl::Status Apply(uint64_t client, const PendingWrite& write, ReplayBuffer& buffer);

 private:
  absl::Status Store(uint64_t client, const PendingWrite& write, ReplayBuffer& buffer);

  Spec buffer_spec_;  // Empty until all the fields are known.
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_APPLY_WRITE_H_
