// The write-ahead log's file: checksummed groups of records (docs/buffer-file.md).
#ifndef ROLLPACK_SERVICE_DURABLE_LOG_FILE_H_
#define ROLLPACK_SERVICE_DURABLE_LOG_FILE_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <zmq.hpp>

#include "rollpack/schema/files.h"

namespace rollpack {

inline constexpr uint64_t kLogVersion = 1;

struct LogRecord {
  // The first group has a kSnapshot, and then any kTaken and kOpenStreams. Later groups have the
  // other kinds.
  enum class Kind : uint8_t {
    kSnapshot,       // `number` is the buffer file's checksum. `words` lists its open streams.
    kTaken,          // `words` are the numbers of the latest batches that `client` has taken.
    kWrite,          // `words` hold an Insert or an Update of `number` bytes, as on the wire.
    kStreamsClosed,  // `words` are the streams.
    kClientLeft,
    kDelivery,     // `words` are the ids of the batch that answered `client`'s Sample `number`.
    kSampled,      // `number` windows have been sampled in all.
    kOpenStreams,  // `words` are the streams that `client` may have open.
  };

  Kind kind;
  uint64_t client = 0;
  uint64_t number = 0;
  std::vector<int64_t> words = {};
  zmq::message_t block = {};  // An Insert's rows.

  int64_t file_bytes() const;
};

// Single-threaded.
class LogFile {
 public:
  // Atomically replaces any file at `path` with a log that has one group.
  static absl::StatusOr<LogFile> Create(const std::filesystem::path& path,
                                        std::span<const LogRecord> first_group);

  // Returns once the group is on disk. After a failure, append nothing more.
  absl::Status Append(std::span<const LogRecord> group);

  // Calls `visit` with each record of each whole group. Returns the bytes that follow those groups,
  // which a crash has torn. Fails with kDataLoss if a group other than the last is damaged.
  static absl::StatusOr<int64_t> Read(const std::filesystem::path& path,
                                      absl::FunctionRef<absl::Status(LogRecord&)> visit);

 private:
  LogFile(std::filesystem::path path, File file, uint64_t marker);

  std::filesystem::path path_;
  File file_;
  uint64_t marker_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_DURABLE_LOG_FILE_H_
