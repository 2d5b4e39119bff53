// Rebuilds a served buffer from its snapshot and its log.
#ifndef ROLLPACK_SERVICE_DURABLE_RECOVER_H_
#define ROLLPACK_SERVICE_DURABLE_RECOVER_H_

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/replay_buffer.h"
#include "service/durable/served_files.h"
#include "service/serve/journal.h"

namespace rollpack {

struct Recovered {
  std::unique_ptr<ReplayBuffer> buffer = nullptr;  // Null if the folder has no snapshot.
  ClientRecords clients = {};
  int64_t changes = 0;     // Repeated from the log.
  int64_t torn_bytes = 0;  // At the log's end. No client has heard of what they held.
};

// The folder need not have a log. If it has one, the caller must set the buffer's limiter again.
// The only change to the folder is that an interrupted snapshot is finished.
absl::StatusOr<Recovered> Recover(const ServedFiles& files, int64_t gather_threads);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_DURABLE_RECOVER_H_
