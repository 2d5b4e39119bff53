#include "service/durable/write_ahead_log.h"

#include <cstring>

#include "rollpack/replay/recovery.h"
#include "rollpack/schema/status.h"

namespace rollpack {

void WriteAheadLog::Add(LogRecord record) {
  unsubmitted_.push_back(std::move(record));
  ++changes_;
}

void WriteAheadLog::OnWrite(uint64_t client, PendingWrite& write) {
  const std::span<const uint8_t> message = encoder_.Encode(write.ToMessage());
  std::vector<int64_t> words((message.size() + sizeof(int64_t) - 1) / sizeof(int64_t));
  std::memcpy(words.data(), message.data(), message.size());
  Add({LogRecord::Kind::kWrite, client, message.size(), std::move(words), std::move(write.block)});
}

void WriteAheadLog::OnStreamsClosed(uint64_t client, std::span<const int64_t> streams) {
  Add({LogRecord::Kind::kStreamsClosed, client, 0, {streams.begin(), streams.end()}});
}

void WriteAheadLog::OnClientLeft(uint64_t client) { Add({LogRecord::Kind::kClientLeft, client}); }

void WriteAheadLog::OnDelivery(uint64_t client, uint64_t number, std::span<const int64_t> ids) {
  Add({LogRecord::Kind::kDelivery, client, number, {ids.begin(), ids.end()}});
}

absl::Status WriteAheadLog::StartCommit(const ReplayBuffer& buffer) {
  if (!unsubmitted_.empty()) {
    // Samples are not worth a sync of their own, so their count travels with the next change.
    unsubmitted_.push_back({.kind = LogRecord::Kind::kSampled,
                            .number = static_cast<uint64_t>(buffer.stats().windows_sampled)});
    commits_.Submit(unsubmitted_, changes_);
  }
  return commits_.health();
}

absl::Status WriteAheadLog::Snapshot(ReplayBuffer& buffer) {
  commits_.Await();
  RETURN_IF_ERROR(commits_.health());
  RETURN_IF_ERROR(buffer.Save(files_.next_snapshot));
  ASSIGN_OR_RETURN(const uint64_t seal, SealOf(files_.next_snapshot));
  std::vector<LogRecord> start;
  start.push_back({LogRecord::Kind::kSnapshot, 0, seal, BufferRecovery(buffer).ListStreams()});
  for (const auto& [client, numbers] : clients().taken.numbers())
    start.push_back({LogRecord::Kind::kTaken, client, 0, {numbers.begin(), numbers.end()}});
  for (const auto& [client, streams] : clients().open_streams)
    start.push_back({LogRecord::Kind::kOpenStreams, client, 0, {streams.begin(), streams.end()}});

  // Replacing the log is the step that makes the new snapshot count. After a failure from here on,
  // there is no telling which log is on disk, so neither may grow.
  absl::StatusOr<LogFile> file = LogFile::Create(files_.log, start);
  const absl::Status switched = file.ok() ? PromoteNextSnapshot(files_) : file.status();
  switched.ok() ? commits_.SwitchTo(*std::move(file)) : commits_.Fail(switched);
  return switched;
}

}  // namespace rollpack
