// A thread that appends records to the log, and syncs the disk once for all that are waiting.
#ifndef ROLLPACK_SERVICE_DURABLE_GROUP_COMMIT_H_
#define ROLLPACK_SERVICE_DURABLE_GROUP_COMMIT_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <absl/status/status.h>

#include "service/durable/log_file.h"

namespace rollpack {

struct LogStats {
  int64_t bytes = 0;  // Of the records since the last snapshot.
  int64_t commits = 0;
  double seconds = 0;  // Spent in writing and syncing.
};

// Thread-safe.
class GroupCommit {
 public:
  GroupCommit();

  // Makes later records go to this file. No record may be waiting.
  void SwitchTo(LogFile file);
  // Takes the records. Once they are on disk, `committed` is at least `position`.
  void Submit(std::vector<LogRecord>& records, int64_t position);
  // Waits until no record is waiting, or a commit has failed.
  void Await();
  // After a failure, nothing more is committed.
  void Fail(const absl::Status& why);
  absl::Status health() const;
  // The thread calls the listener after each commit and each failure.
  void SetListener(std::function<void()> listener);

  int64_t committed() const { return committed_; }
  int64_t waiting_bytes() const { return waiting_bytes_; }
  LogStats stats() const;

 private:
  void Run(const std::stop_token& stop);

  std::atomic<int64_t> committed_ = 0;
  std::atomic<int64_t> waiting_bytes_ = 0;
  mutable std::mutex mutex_;  // Guards every member below except `thread_`.
  std::condition_variable_any changed_;
  std::optional<LogFile> file_;  // The thread uses it unlocked, while records are waiting.
  std::vector<LogRecord> waiting_;
  int64_t submitted_ = 0;
  absl::Status health_;
  LogStats stats_;
  std::function<void()> listener_;
  std::jthread thread_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_DURABLE_GROUP_COMMIT_H_
