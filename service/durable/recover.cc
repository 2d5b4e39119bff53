#include "service/durable/recover.h"

#include <limits>
#include <optional>
#include <utility>

#include "rollpack/replay/polling.h"
#include "rollpack/replay/recovery.h"
#include "rollpack/schema/codec.h"
#include "service/durable/log_file.h"
#include "service/serve/apply_write.h"
#include "service/server/stream_numbers.h"

namespace rollpack {
namespace {

absl::Status LoadSnapshot(const ServedFiles& files, int64_t gather_threads, Recovered& into) {
  if (!exists(files.snapshot)) return absl::OkStatus();
  ASSIGN_OR_RETURN(into.buffer,
                   ReplayBuffer::Load(files.snapshot, nullptr, Route::kAuto, gather_threads));
  return absl::OkStatus();
}

absl::Status Fits(bool fits) {
  return fits ? absl::OkStatus()
              : absl::DataLossError("it has a record that does not fit the buffer");
}

// Takes the records of a log in their order.
class LogReplay {
 public:
  LogReplay(const ServedFiles& files, int64_t gather_threads)
      : files_(files), gather_threads_(gather_threads) {}

  absl::Status Apply(LogRecord& record) {
    using enum LogRecord::Kind;
    RETURN_IF_ERROR(Fits((record.kind == kSnapshot) != std::exchange(has_started_, true)));
    if (record.kind == kSnapshot) return Start(record);
    if (record.kind == kTaken) {
      for (const int64_t number : record.words) result_.clients.taken.Add(record.client, number);
      return absl::OkStatus();
    }
    if (record.kind == kOpenStreams) {
      result_.clients.open_streams[record.client].insert(record.words.begin(), record.words.end());
      return absl::OkStatus();
    }
    if (!polled_) {
      return absl::DataLossError(
          absl::StrCat("it continues another ", Quote(files_.snapshot.filename().string()),
                       " than the folder has; put that file back, or remove the log"));
    }
    return Repeat(record, *result_.buffer);
  }

  absl::StatusOr<Recovered> Finish(int64_t torn_bytes) {
    if (!has_started_) return absl::DataLossError("it names no snapshot");
    if (polled_) polled_->SetSampleSize(0);
    std::erase_if(result_.clients.open_streams, [](const auto& own) { return own.second.empty(); });
    // Otherwise the buffer would draw the batches again that it drew after its snapshot.
    if (result_.changes > 0) BufferRecovery(*result_.buffer).DivergeDraws(result_.changes);
    result_.torn_bytes = torn_bytes;
    return std::move(result_);
  }

 private:
  absl::Status Start(const LogRecord& record) {
    const auto is_named = [&](const std::filesystem::path& snapshot) {
      const absl::StatusOr<uint64_t> seal = SealOf(snapshot);
      return seal.ok() && *seal == record.number;
    };
    if (is_named(files_.next_snapshot)) RETURN_IF_ERROR(PromoteNextSnapshot(files_));
    RETURN_IF_ERROR(LoadSnapshot(files_, gather_threads_, result_));
    // A log without changes holds no rows, so the user may have put any snapshot beside it.
    if (!is_named(files_.snapshot)) return absl::OkStatus();
    // Each logged write has been accepted once, so none may wait now. A full queue that is asked
    // for more than it has drops stalled rows, as it must have done then.
    RETURN_IF_ERROR(result_.buffer->SetLimiter(std::nullopt));
    polled_.emplace(*result_.buffer).SetSampleSize(std::numeric_limits<int64_t>::max());
    return Fits(BufferRecovery(*result_.buffer).ReopenStreams(record.words));
  }

  absl::Status Repeat(LogRecord& record, ReplayBuffer& buffer) {
    using enum LogRecord::Kind;
    if (record.kind == kSampled) {
      BufferRecovery(buffer).SetWindowsSampled(static_cast<int64_t>(record.number));
      return absl::OkStatus();
    }
    ++result_.changes;
    if (record.kind == kWrite) return RepeatWrite(record, buffer);
    if (record.kind == kDelivery) {
      result_.clients.taken.Add(record.client, record.number);
      return Fits(BufferRecovery(buffer).RepeatDelivery(record.words));
    }
    if (record.kind == kStreamsClosed) {
      std::unordered_set<int64_t>& open = result_.clients.open_streams[record.client];
      for (const int64_t stream : record.words) {
        buffer.CloseHostStream(stream);
        open.erase(stream);
      }
    } else {
      buffer.ForgetWriter(record.client);
      result_.clients.taken.Forget(record.client);
    }
    return absl::OkStatus();
  }

  absl::Status RepeatWrite(LogRecord& record, ReplayBuffer& buffer) {
    RETURN_IF_ERROR(Fits(record.number <= record.words.size() * sizeof(int64_t)));
    ASSIGN_OR_RETURN(
        const Message message,
        decoder_.Decode({reinterpret_cast<const uint8_t*>(record.words.data()), record.number}));
    if (const auto* update = std::get_if<Update>(&message))
      return applier_.Apply(record.client, PendingWrite::Of(*update), buffer);
    const auto* const insert = std::get_if<Insert>(&message);
    if (insert == nullptr) return Fits(false);
    RETURN_IF_ERROR(CheckBlock(insert->fields, insert->rows, record.block.size()));
    if (insert->ids.empty()) {
      std::unordered_set<int64_t>& open = result_.clients.open_streams[record.client];
      open.insert(insert->streams.begin(), insert->streams.end());
      if (insert->streams.empty()) open.insert(PrivateStream(record.client, 0));
    }
    return applier_.Apply(record.client, PendingWrite::Of(*insert, std::move(record.block)),
                          buffer);
  }

  const ServedFiles& files_;
  const int64_t gather_threads_;
  Recovered result_;
  bool has_started_ = false;
  std::optional<PolledBuffer> polled_;  // Empty unless the folder has the log's snapshot.
  Decoder decoder_;
  WriteApplier applier_;
};

}  // namespace

absl::StatusOr<Recovered> Recover(const ServedFiles& files, int64_t gather_threads) {
  if (!exists(files.log)) {
    Recovered recovered;
    RETURN_IF_ERROR(LoadSnapshot(files, gather_threads, recovered));
    return recovered;
  }
  LogReplay replay(files, gather_threads);
  const absl::StatusOr<int64_t> torn_bytes =
      LogFile::Read(files.log, [&](LogRecord& record) { return replay.Apply(record); });
  absl::StatusOr<Recovered> recovered =
      torn_bytes.ok() ? replay.Finish(*torn_bytes) : torn_bytes.status();
  RETURN_IF_ERROR(About("cannot recover from " + Quote(files.log.string()), recovered.status()));
  return recovered;
}

}  // namespace rollpack
