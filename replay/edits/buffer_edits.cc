// The methods of ReplayBuffer that list, change and remove stored rows.

#include <optional>
#include <span>
#include <vector>

#include "replay/buffer/buffer_state.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

absl::Status NoRowsYet() { return Invalid("ids: no row has been added yet"); }

}  // namespace

absl::StatusOr<ReplayBuffer::State::Lock> ReplayBuffer::State::LockToEdit(Timeout timeout) {
  RETURN_IF_ERROR(AwaitDownloads(timeout));
  Lock lock = SpinThenLock();
  RETURN_IF_ERROR(AwaitSave(lock, Deadline(timeout)));
  return lock;
}

absl::Status ReplayBuffer::UpdatePriorities(std::span<const int64_t> ids,
                                            std::span<const double> priorities, Timeout timeout) {
  ASSIGN_OR_RETURN(const State::Lock lock, state_->LockToEdit(timeout));
  if (state_->owned_contents == nullptr) return NoRowsYet();
  RETURN_IF_ERROR(state_->owned_contents->table->UpdatePriorities(ids, priorities));
  state_->WakeSamplers();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::Update(std::span<const int64_t> ids, std::span<const Column> columns,
                                  Timeout timeout) {
  State& state = *state_;
  const BufferContents* const contents = state.contents;
  if (contents == nullptr) return NoRowsYet();
  Table& table = *contents->table;
  ASSIGN_OR_RETURN(const StoredColumns stored, table.PrepareUpdate({std::ssize(ids), columns}));
  const DeviceWait wait{Deadline(timeout)};
  ASSIGN_OR_RETURN(State::Lock lock, state.LockToEdit(timeout));
  while (const std::optional<RowGuard::DeviceRead> read = table.store().guard().LastDeviceRead()) {
    RETURN_IF_ERROR(state.FinishDeviceRead(lock, *read, wait));
    RETURN_IF_ERROR(state.AwaitSave(lock, wait.deadline()));
  }
  state.hold_samples_until = State::Time();
  return CatchOutOfMemory("these rows", [&] { return table.Update(ids, stored); });
}

absl::Status ReplayBuffer::Remove(std::span<const int64_t> ids, Timeout timeout) {
  ASSIGN_OR_RETURN(const State::Lock lock, state_->LockToEdit(timeout));
  if (ids.empty()) return absl::OkStatus();
  if (state_->owned_contents == nullptr) return NoRowsYet();
  RETURN_IF_ERROR(state_->owned_contents->table->Remove(ids));
  state_->can_add.notify_all();
  state_->WakeSamplers();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::TruncateStream(int64_t stream, Timeout timeout) {
  ASSIGN_OR_RETURN(const State::Lock lock, state_->LockToEdit(timeout));
  if (state_->owned_contents == nullptr) return absl::OkStatus();
  state_->owned_contents->table->TruncateStream(stream);
  state_->can_add.notify_all();
  state_->WakeSamplers();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::Clear(Timeout timeout) {
  ASSIGN_OR_RETURN(const State::Lock lock, state_->LockToEdit(timeout));
  if (state_->owned_contents != nullptr) state_->owned_contents->table->Clear();
  state_->can_add.notify_all();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> ReplayBuffer::Ids(Timeout timeout) const {
  RETURN_IF_ERROR(state_->AwaitDownloads(timeout));
  const State::Lock lock(state_->mutex);
  if (state_->owned_contents == nullptr) return std::vector<int64_t>();
  return state_->owned_contents->table->Ids();
}

absl::StatusOr<std::vector<std::vector<int64_t>>> ReplayBuffer::Episodes(Timeout timeout) const {
  RETURN_IF_ERROR(state_->AwaitDownloads(timeout));
  const State::Lock lock(state_->mutex);
  if (state_->owned_contents == nullptr) return std::vector<std::vector<int64_t>>();
  return state_->owned_contents->table->Episodes();
}

}  // namespace rollpack
