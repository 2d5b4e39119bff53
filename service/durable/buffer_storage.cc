#include "service/durable/buffer_storage.h"

#include <algorithm>
#include <utility>

#include "service/durable/recover.h"

namespace rollpack {
namespace {

// Fails if a setting that determines the meaning of the saved rows has changed. The limiter may
// change.
absl::Status CheckSame(const ReplayOptions& saved, const ReplayOptions& wanted) {
  if (saved.capacity != wanted.capacity) return Invalid("its capacity is ", saved.capacity);
  if (saved.sampler != wanted.sampler) return Invalid("it has another sampler");
  if (saved.window != wanted.window) return Invalid("it has another window");
  if (saved.eviction != wanted.eviction) return Invalid("it has another eviction");
  if (saved.roles != wanted.roles) return Invalid("it has other roles");
  for (const Field& field : wanted.spec.fields()) {
    const std::optional<size_t> own = saved.spec.Find(field.name);
    if (!own || saved.spec[*own] != field) return FieldError(field.name, "is not as it was saved");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<BufferStorage>> BufferStorage::Restore(
    const std::filesystem::path& folder, const ServeConfig& config,
    const std::function<void(const std::string&)>& report) {
  std::unique_ptr<BufferStorage> storage(new BufferStorage(folder));
  const ServedFiles& files = storage->files_;
  const ReplayOptions& wanted = config.buffer;
  ASSIGN_OR_RETURN(Recovered found, Recover(files, wanted.gather_threads));
  if (found.changes > 0 || found.torn_bytes > 0) {
    report(absl::StrCat("recovered ", found.changes,
                        " changes from the log, and left out a torn end of ", found.torn_bytes,
                        " bytes"));
  }
  if (config.durable) storage->log_.emplace(files).clients() = std::move(found.clients);
  if (found.buffer == nullptr || found.buffer->options().fields_follow) {
    ASSIGN_OR_RETURN(storage->buffer_, ReplayBuffer::Create(wanted));
    return storage;
  }
  if (const absl::Status same = CheckSame(found.buffer->options(), wanted); !same.ok()) {
    return Invalid("cannot restore ", Quote(files.snapshot.string()), ": ", same.message(),
                   "; change the configuration back, or choose another --out");
  }
  if (!config.durable && exists(files.log)) {
    // Without a log, rows that were acknowledged may be lost, so no stream may span a restart. The
    // log's rows move into a snapshot, which closes its streams when it is loaded.
    RETURN_IF_ERROR(WriteAheadLog(files).Snapshot(*found.buffer));
    std::filesystem::remove(files.log);
    found.buffer.reset();
    return Restore(folder, config, report);
  }
  storage->buffer_ = std::move(found.buffer);
  RETURN_IF_ERROR(storage->buffer_->SetLimiter(wanted.limiter));
  return storage;
}

absl::Status BufferStorage::Begin() {
  for (const std::filesystem::path& own : {files_.snapshot, files_.next_snapshot, files_.log})
    RemovePartials(own.parent_path(), own.filename().string());
  if (log_) return Save();
  std::filesystem::remove(files_.log);  // Any that is left is of a buffer without rows.
  return absl::OkStatus();
}

std::optional<LogStats> BufferStorage::log_stats() const {
  return log_ ? std::optional(log_->stats()) : std::nullopt;
}

// So snapshots add at most a quarter to the bytes that are written.
bool BufferStorage::has_long_log() const {
  constexpr int64_t kAlwaysShort = int64_t{1} << 30;
  return log_ && log_->stats().bytes > std::max(kAlwaysShort, 4 * buffer_->stats().bytes);
}

absl::Status BufferStorage::Save() {
  return log_ ? log_->Snapshot(*buffer_) : buffer_->Save(files_.snapshot);
}

}  // namespace rollpack
