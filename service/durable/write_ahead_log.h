// The journal of a durable server, which logs every change since the buffer's last snapshot.
#ifndef ROLLPACK_SERVICE_DURABLE_WRITE_AHEAD_LOG_H_
#define ROLLPACK_SERVICE_DURABLE_WRITE_AHEAD_LOG_H_

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "rollpack/schema/codec.h"
#include "service/durable/group_commit.h"
#include "service/durable/served_files.h"
#include "service/serve/journal.h"

namespace rollpack {

class WriteAheadLog final : public Journal {
 public:
  // Writes nothing. A Snapshot must come before the first change.
  explicit WriteAheadLog(ServedFiles files) : files_(std::move(files)) {}

  // Saves the buffer, and starts an empty log. The server must be paused, or not running. A crash
  // at any moment leaves either the old pair of files or the new pair.
  absl::Status Snapshot(ReplayBuffer& buffer);
  // Any thread may call this.
  LogStats stats() const { return commits_.stats(); }

  void OnWrite(uint64_t client, PendingWrite& write) override;
  void OnStreamsClosed(uint64_t client, std::span<const int64_t> streams) override;
  void OnClientLeft(uint64_t client) override;
  void OnDelivery(uint64_t client, uint64_t number, std::span<const int64_t> ids) override;

  int64_t changes() const override { return changes_; }
  int64_t committed() const override { return commits_.committed(); }
  absl::Status StartCommit(const ReplayBuffer& buffer) override;
  void AwaitCommits() override { commits_.Await(); }
  int64_t max_writes_in_flight() const override { return kMaxDurableWritesInFlight; }
  bool is_behind() const override { return commits_.waiting_bytes() > kMaxMessageBytes; }
  bool keeps_streams() const override { return true; }
  void SetListener(const std::function<void()>& listener) override {
    commits_.SetListener(listener);
  }

 private:
  void Add(LogRecord record);

  const ServedFiles files_;
  Encoder encoder_;
  std::vector<LogRecord> unsubmitted_;
  int64_t changes_ = 0;
  GroupCommit commits_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_DURABLE_WRITE_AHEAD_LOG_H_
