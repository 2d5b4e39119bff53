#include "replay/buffer_state.h"

#include <algorithm>
#include <utility>

#include "schema/status.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<BufferContents>> BufferContents::Create(
    const ReplayOptions& options) {
  auto contents = std::make_unique<BufferContents>();
  ASSIGN_OR_RETURN(contents->table, Table::Create(options));
  ASSIGN_OR_RETURN(contents->feed, Feed::Create(options, contents->table->store()));
  contents->samples.recipe = contents->table->recipe();
  Recipe& plain = contents->rows.recipe;
  std::vector<Field> fields = options.spec.fields();
  for (size_t i = 0; i < fields.size(); ++i) plain.fetches.push_back({i, 0});
  plain.notes = {fields.emplace_back(Field{Batch::kIds, {}, DType::kInt64})};
  ASSIGN_OR_RETURN(plain.batch, Spec::Create(std::move(fields)));
  return contents;
}

absl::Status ReplayBuffer::State::AwaitRoom(Lock& lock, int64_t rows, Timeout timeout) {
  Table& table = *owned->table;
  absl::Status refused;
  const bool in_time = Deadline(timeout).Wait(can_add, lock, [&] {
    if (closed) refused = ClosedBuffer();
    if (closed || rows == 0) return true;
    if (limiter) {
      refused = limiter->ExpectInsert(table.counts(), rows);
      return !refused.ok() || limiter->CanInsert(table.counts(), arriving, rows);
    }
    // Rows that are arriving may complete windows, so nothing is dropped before they are in.
    if (arriving > 0) return table.HasRoom(arriving + rows);
    const Table::Room room = table.MakeRoom(rows, wanted());
    if (room == Table::Room::kNever && !waiting_sizes.empty()) {
      refused = Invalid("a queue of capacity ", options.capacity, " cannot take ", rows,
                        " rows while it fills a batch of ", wanted(), "; raise the capacity");
    }
    return !refused.ok() || room == Table::Room::kNow;
  });
  if (in_time) return refused;
  return absl::DeadlineExceededError(limiter ? "the limiter waits for more samples"
                                             : "the queue stayed full");
}

void ReplayBuffer::State::Store(const Rows& rows, const StoredColumns& stored,
                                std::span<int64_t> ids) {
  owned->table->Add(rows, stored, ids);
  owned->feed->Stored();
  WakeSamplers();
  // Evictions can take the buffer back below its minimum, where waiting adds may pass.
  if (limiter) can_add.notify_all();
}

bool ReplayBuffer::State::CanSample(int64_t size) const {
  return owned != nullptr && owned->table->CanSample(size) &&
         (!limiter || limiter->CanSample(owned->table->counts(), size));
}

bool ReplayBuffer::State::IsTooSmall() const {
  return owned != nullptr && owned->table->counts().windows_completed == 0 &&
         owned->table->counts().evicted >= options.capacity;
}

void ReplayBuffer::State::WakeSamplers() {
  if (!waiting_sizes.empty() && (CanSample(wanted()) || IsTooSmall())) can_sample.notify_all();
}

absl::StatusOr<int64_t> ReplayBuffer::State::AwaitSample(Lock& lock, int64_t size,
                                                         const Deadline& deadline,
                                                         const std::stop_token& stop) {
  if (limiter) RETURN_IF_ERROR(limiter->ExpectSample(size));
  last_size = size;
  const auto is_refused = [&] { return has_refusal && !stop.stop_possible(); };
  const auto is_over = [&] { return closed && arriving == 0; };
  const auto done = [&] {
    return is_over() || stop.stop_requested() || CanSample(size) || IsTooSmall() || is_refused();
  };
  if (!done()) {
    waiting_sizes.insert(size);
    can_add.notify_all();  // A full queue may now drop stalled rows.
    deadline.Wait(can_sample, lock, done);
    waiting_sizes.extract(size);
  }
  if (is_refused()) {
    has_refusal = false;
    return refusal;
  }
  const int64_t ready = owned == nullptr ? 0 : owned->table->counts().windows_ready;
  if (stop.stop_requested() || (is_over() && (!is_queue || ready == 0))) return ClosedBuffer();
  if (is_over()) return std::min(size, ready);
  if (CanSample(size)) return size;
  if (IsTooSmall()) {
    return Invalid("capacity ", options.capacity, ": rows are evicted before their window is ",
                   "complete; it must exceed the number of streams times the window's length");
  }
  const char* why = ready == 0 || is_queue          ? ""
                    : owned->table->CanSample(size) ? ", but the limiter waits for more rows"
                                                    : ", but all their priorities are 0";
  return absl::DeadlineExceededError(
      absl::StrCat("no batch of ", size, " came in time; ", ready, " are ready", why));
}

void ReplayBuffer::State::EndArrival(int64_t rows) {
  arriving -= rows;
  can_add.notify_all();
  if (closed) can_sample.notify_all();
}

void ReplayBuffer::State::Refuse(const absl::Status& error) {
  ++refused_calls;
  if (!has_refusal) refusal = error;
  has_refusal = true;
  can_sample.notify_all();
}

absl::Status ReplayBuffer::State::TakeRefusal() {
  if (!has_refusal) return absl::OkStatus();
  const std::lock_guard lock(mutex);
  return has_refusal.exchange(false) ? refusal : absl::OkStatus();
}

void ReplayBuffer::State::Settle(const Batch& batch, bool delivered) {
  if (!is_queue) return;
  const std::lock_guard lock(mutex);
  owned->table->Settle(batch.ids(), delivered);
  can_add.notify_all();
  WakeSamplers();
}

}  // namespace rollpack
