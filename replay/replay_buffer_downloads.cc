// The calls of ReplayBuffer that take values from a device.

#include <algorithm>
#include <utility>
#include <vector>

#include "replay/arrival.h"
#include "replay/buffer_state.h"
#include "schema/status.h"

namespace rollpack {
namespace {

using Arrived = absl::StatusOr<std::span<const Inbox::Array>>;

absl::Status CheckArray(const char* name, const DeviceArray& array) {
  if (array.size == 0 || (array.size > 0 && array.data != nullptr)) return absl::OkStatus();
  return Invalid(name, ": got ", array.size, " values", array.size > 0 ? ", but no address" : "");
}

absl::Status CheckRows(const Table& table, const DeviceRows& rows) {
  const Spec& spec = table.spec();
  RETURN_IF_ERROR(table.Check(rows.count, rows.streams.size, rows.priorities.size));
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
  RETURN_IF_ERROR(state.TakeRefusal());
  const BufferContents* contents = state.contents;
  if (contents == nullptr) return Invalid("the buffer's fields have not been set");
  if (origin.device == nullptr) return Invalid("origin: has no device");
  Table& table = *contents->table;
  RETURN_IF_ERROR(CheckRows(table, rows));
  std::vector<DeviceArray> arrays;
  arrays.reserve(rows.columns.size() + Arrival::kExtras);
  arrays.assign(rows.columns.begin(), rows.columns.end());
  arrays.insert(arrays.end(), {rows.streams, rows.priorities, rows.where});

  // The rows take their room now, so that they never wait for it when they arrive.
  const int64_t count = rows.count;
  State::Lock lock(state.mutex);
  RETURN_IF_ERROR(state.AwaitRoom(lock, count, timeout));
  state.arriving += count;
  lock.unlock();

  const auto promise = std::make_shared<std::promise<absl::StatusOr<std::vector<int64_t>>>>();
  const auto open = [&state, &table, count, promise](const Arrived& arrived) {
    Arrival arrival;
    Rows read = {.count = count, .columns = {}};
    const auto prepare = [&]() -> absl::StatusOr<StoredColumns> {
      RETURN_IF_ERROR(arrived.status());
      RETURN_IF_ERROR(arrival.ReadRows(table.spec(), *arrived, read));
      return read.count == 0 ? StoredColumns() : table.Prepare(read);
    };
    const absl::StatusOr<StoredColumns> stored = prepare();
    std::vector<int64_t> ids(read.count);
    const std::lock_guard locked(state.mutex);
    state.EndArrival(count);
    if (stored.ok()) {
      state.Store(read, *stored, ids);
      promise->set_value(std::move(ids));
      return;
    }
    // Later rows may be on their way already, and must not be joined across the gap.
    for (const int64_t stream : read.streams) table.CloseStream(stream);
    if (read.streams.empty()) table.CloseStream(0);
    const absl::Status error = About("an add from a device stored nothing", stored.status());
    state.Refuse(error);
    promise->set_value(error);
  };
  FutureIds ids = promise->get_future();
  const absl::StatusOr<int64_t> number = state.inbox.Post(arrays, origin, open);
  lock.lock();
  if (!number.ok()) {
    state.EndArrival(count);
    return number.status();
  }
  state.last_add = std::max<int64_t>(state.last_add, *number);
  return ids;
}

absl::Status ReplayBuffer::UpdatePrioritiesFrom(const Origin& origin, const DeviceArray& ids,
                                                const DeviceArray& priorities) {
  State& state = *state_;
  RETURN_IF_ERROR(state.TakeRefusal());
  const BufferContents* contents = state.contents;
  if (contents == nullptr) return Invalid("ids: no row has been added yet");
  if (origin.device == nullptr) return Invalid("origin: has no device");
  Table& table = *contents->table;
  RETURN_IF_ERROR(table.CheckPriorityCount(priorities.size, ids.size));
  RETURN_IF_ERROR(CheckArray("ids", ids));
  RETURN_IF_ERROR(CheckArray("priorities", priorities));
  const auto update = [&state, &table](const Arrived& arrived) -> absl::Status {
    RETURN_IF_ERROR(arrived.status());
    Arrival arrival;
    ASSIGN_OR_RETURN(const auto rows, arrival.Values<int64_t>("ids", (*arrived)[0], DType::kInt64));
    ASSIGN_OR_RETURN(const auto values,
                     arrival.Values<double>("priorities", (*arrived)[1], DType::kFloat64));
    const std::lock_guard lock(state.mutex);
    RETURN_IF_ERROR(table.UpdatePriorities(rows, values));
    state.WakeSamplers();
    return absl::OkStatus();
  };
  const auto open = [&state, update](const Arrived& arrived) {
    const absl::Status updated = update(arrived);
    if (updated.ok()) return;
    const std::lock_guard lock(state.mutex);
    state.Refuse(About("an update from a device changed nothing", updated));
  };
  return state.inbox.Post(std::array{ids, priorities}, origin, open).status();
}

absl::Status ReplayBuffer::Flush(Timeout timeout) const {
  if (!state_->inbox.Await(state_->inbox.posted(), timeout)) {
    return absl::DeadlineExceededError("values from a device are still on their way");
  }
  return state_->TakeRefusal();
}

}  // namespace rollpack
