// The methods of ReplayBuffer that take rows or priorities from a device.

#include <algorithm>
#include <utility>
#include <vector>

#include "replay/buffer/buffer_state.h"
#include "replay/download/downloaded_rows.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

using Arrived = absl::StatusOr<std::span<const DownloadQueue::Array>>;

absl::Status CheckArray(const char* name, const DeviceArray& array) {
  if (array.size == 0 || (array.size > 0 && array.data != nullptr)) return absl::OkStatus();
  return Invalid(name, ": got ", array.size, " values", array.size > 0 ? ", but no address" : "");
}

absl::Status CheckRows(const Table& table, const DeviceRows& rows) {
  const Spec& spec = table.spec();
  RETURN_IF_ERROR(table.CheckAdd(rows.count, rows.streams.size, rows.priorities.size));
  if (rows.columns.size() != spec.size()) {
    return Invalid("got ", rows.columns.size(), " columns for ", spec.size(), " fields");
  }
  for (size_t i = 0; i < spec.size(); ++i) {
    if (rows.columns[i].size != rows.count * spec[i].elements()) {
      return FieldError(spec[i].name, "got ", rows.columns[i].size, " values for ", rows.count,
                        " rows of ", spec[i].TypeString());
    }
    RETURN_IF_ERROR(CheckArray(spec[i].name.c_str(), rows.columns[i]));
  }
  if (rows.where.size > 1 && rows.where.size != rows.count) {
    return Invalid("where: got ", rows.where.size, " for ", rows.count, " rows");
  }
  RETURN_IF_ERROR(CheckArray("streams", rows.streams));
  RETURN_IF_ERROR(CheckArray("priorities", rows.priorities));
  return CheckArray("where", rows.where);
}

}  // namespace

absl::Status ReplayBuffer::SetFields(Spec spec, const DeviceRows& first) {
  return SetFieldsIf(std::move(spec), [&](const Table& table) { return CheckRows(table, first); });
}

absl::StatusOr<FutureIds> ReplayBuffer::AddFrom(const Origin& origin, const DeviceRows& rows,
                                                Timeout timeout) {
  State& state = *state_;
  RETURN_IF_ERROR(state.CheckProcess());
  RETURN_IF_ERROR(state.TakeDeferredError());
  const BufferContents* contents = state.contents;
  if (contents == nullptr) return Invalid("the buffer's fields have not been set");
  if (origin.device == nullptr) return Invalid("origin: has no device");
  Table& table = *contents->table;
  RETURN_IF_ERROR(CheckRows(table, rows));
  std::vector<DeviceArray> arrays;
  arrays.reserve(rows.columns.size() + DownloadedRows::kExtras);
  arrays.assign(rows.columns.begin(), rows.columns.end());
  arrays.insert(arrays.end(), {rows.streams, rows.priorities, rows.where});

  // Reserve room for the rows here, so that the download queue's thread never waits for room.
  const int64_t count = rows.count;
  const DeviceWait wait = state.UntilClosed(timeout);
  State::Lock lock(state.mutex);
  RETURN_IF_ERROR(state.AwaitRoom(lock, count, wait.deadline()));
  state.arriving += count;
  lock.unlock();

  const auto promise = std::make_shared<std::promise<absl::StatusOr<std::vector<int64_t>>>>();
  const auto on_arrival = [&state, &table, count, promise](const Arrived& arrived) {
    DownloadedRows downloaded;
    Rows host_rows = {.count = count, .columns = {}};
    const auto prepare = [&]() -> absl::StatusOr<StoredColumns> {
      RETURN_IF_ERROR(arrived.status());
      RETURN_IF_ERROR(downloaded.ReadRows(table.spec(), *arrived, host_rows));
      return host_rows.count == 0 ? StoredColumns() : table.Prepare(host_rows);
    };
    const absl::StatusOr<StoredColumns> stored = prepare();
    std::vector<int64_t> ids(host_rows.count);
    State::Lock locked(state.mutex);
    // AddFrom has accepted these rows, so neither a timeout nor Close may end this wait.
    const DeviceWait for_ever{Deadline({})};
    do {
      state.AwaitSave(locked, for_ever.deadline()).IgnoreError();
    } while (stored.ok() &&
             state.AwaitDeviceRead(locked, host_rows.count, for_ever).value_or(false));
    state.EndArrival(count);
    if (stored.ok()) {
      state.StoreRows(host_rows, *stored, ids);
      promise->set_value(std::move(ids));
      return;
    }
    // Close the streams of the rejected rows. Later rows may be downloading already, and no window
    // may span the gap.
    for (const int64_t stream : host_rows.streams) table.CloseStream(stream);
    if (host_rows.streams.empty()) table.CloseStream(0);
    const absl::Status error = About("an add from a device stored nothing", stored.status());
    state.DeferError(error);
    promise->set_value(error);
  };
  FutureIds ids = promise->get_future();
  const absl::StatusOr<int64_t> number = state.downloads.Start(arrays, origin, wait, on_arrival);
  lock.lock();
  if (!number.ok()) {
    state.EndArrival(count);
    return number.status();
  }
  state.last_row_download = std::max<int64_t>(state.last_row_download, *number);
  return ids;
}

absl::Status ReplayBuffer::UpdatePrioritiesFrom(const Origin& origin, const DeviceArray& ids,
                                                const DeviceArray& priorities, Timeout timeout) {
  State& state = *state_;
  RETURN_IF_ERROR(state.CheckProcess());
  RETURN_IF_ERROR(state.TakeDeferredError());
  const BufferContents* contents = state.contents;
  if (contents == nullptr) return Invalid("ids: no row has been added yet");
  if (origin.device == nullptr) return Invalid("origin: has no device");
  Table& table = *contents->table;
  RETURN_IF_ERROR(table.CheckPriorityCount(priorities.size, ids.size));
  RETURN_IF_ERROR(CheckArray("ids", ids));
  RETURN_IF_ERROR(CheckArray("priorities", priorities));
  const auto update = [&state, &table](const Arrived& arrived) -> absl::Status {
    RETURN_IF_ERROR(arrived.status());
    DownloadedRows downloaded;
    ASSIGN_OR_RETURN(const auto rows,
                     downloaded.Values<int64_t>("ids", (*arrived)[0], DType::kInt64));
    ASSIGN_OR_RETURN(const auto values,
                     downloaded.Values<double>("priorities", (*arrived)[1], DType::kFloat64));
    State::Lock lock(state.mutex);
    RETURN_IF_ERROR(state.AwaitSave(lock, Deadline({})));
    RETURN_IF_ERROR(table.UpdatePriorities(rows, values));
    state.WakeSamplers();
    return absl::OkStatus();
  };
  const auto on_arrival = [&state, update](const Arrived& arrived) {
    const absl::Status updated = update(arrived);
    if (updated.ok()) return;
    const std::lock_guard lock(state.mutex);
    state.DeferError(About("an update from a device changed nothing", updated));
  };
  return state.downloads
      .Start(std::array{ids, priorities}, origin, DeviceWait(Deadline(timeout)), on_arrival)
      .status();
}

absl::Status ReplayBuffer::Flush(Timeout timeout) const {
  RETURN_IF_ERROR(state_->CheckProcess());
  if (!state_->downloads.Await(state_->downloads.started(), timeout)) {
    return absl::DeadlineExceededError("values from a device are still on their way");
  }
  return state_->TakeDeferredError();
}

}  // namespace rollpack
