// How `rollpack serve` keeps its buffer on disk: in snapshots alone, or in snapshots and a log.
#ifndef ROLLPACK_SERVICE_DURABLE_BUFFER_STORAGE_H_
#define ROLLPACK_SERVICE_DURABLE_BUFFER_STORAGE_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "rollpack/service/configs.h"
#include "service/durable/write_ahead_log.h"

namespace rollpack {

class BufferStorage {
 public:
  // Restores the buffer of `folder`, or makes a new one. The caller holds the folder's lock, if the
  // folder exists. `report` is told what was recovered from a log.
  static absl::StatusOr<std::unique_ptr<BufferStorage>> Restore(
      const std::filesystem::path& folder, const ServeConfig& config,
      const std::function<void(const std::string&)>& report);

  ReplayBuffer& buffer() { return *buffer_; }
  Journal* journal() { return log_ ? &*log_ : nullptr; }  // Null unless the server is durable.
  std::optional<LogStats> log_stats() const;

  // The first write to the folder, which must exist by now. Call before the server starts.
  absl::Status Begin();
  // Whether the log has grown so long that a snapshot should trim it.
  bool has_long_log() const;
  // The server must be paused, or not running.
  absl::Status Save();

 private:
  explicit BufferStorage(const std::filesystem::path& folder) : files_(folder) {}

  const ServedFiles files_;
  std::unique_ptr<ReplayBuffer> buffer_;
  std::optional<WriteAheadLog> log_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_DURABLE_BUFFER_STORAGE_H_
