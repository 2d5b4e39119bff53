#include "rollpack/replay_buffer.h"

#include <condition_variable>
#include <mutex>
#include <set>
#include <utility>

#include "replay/deadline.h"
#include "replay/feed.h"
#include "replay/table.h"
#include "schema/status.h"

namespace rollpack {
namespace {

absl::Status Closed() { return absl::OutOfRangeError("the buffer is closed"); }

}  // namespace

struct ReplayBuffer::State {
  ReplayOptions options;
  std::shared_ptr<Feed> feed;

  std::mutex mutex;  // Guards all below.
  std::unique_ptr<Table> table;
  std::condition_variable can_add;
  std::condition_variable can_sample;
  std::multiset<int64_t> waiting_sizes;  // Of the samples that wait now.
  int64_t last_size = 0;                 // Of the latest sample that was asked for.
  bool closed = false;

  // The size of the sample that is expected to make room next.
  int64_t wanted() const { return waiting_sizes.empty() ? last_size : *waiting_sizes.begin(); }
};

absl::StatusOr<std::unique_ptr<ReplayBuffer>> ReplayBuffer::Create(ReplayOptions options) {
  if (options.device == nullptr) {
    ASSIGN_OR_RETURN(options.device, Device::Open("cpu"));
  }
  auto state = std::make_unique<State>();
  ASSIGN_OR_RETURN(state->table, Table::Create(options));
  ASSIGN_OR_RETURN(state->feed, Feed::Create(state->table->batch_spec(), options.device));
  state->options = std::move(options);
  return std::unique_ptr<ReplayBuffer>(new ReplayBuffer(std::move(state)));
}

ReplayBuffer::ReplayBuffer(std::unique_ptr<State> state) : state_(std::move(state)) {}
ReplayBuffer::~ReplayBuffer() = default;

const ReplayOptions& ReplayBuffer::options() const { return state_->options; }
const Spec& ReplayBuffer::batch_spec() const { return state_->table->batch_spec(); }

absl::Status ReplayBuffer::Add(const Rows& rows, Timeout timeout, std::span<int64_t> ids) {
  State& state = *state_;
  RETURN_IF_ERROR(state.table->CheckRows(rows));
  if (!ids.empty() && std::ssize(ids) != rows.count) {
    return Invalid("ids: got room for ", ids.size(), ", but there are ", rows.count, " rows");
  }
  std::unique_lock lock(state.mutex);
  Table::Room room = Table::Room::kNever;
  const bool in_time = Deadline(timeout).Wait(state.can_add, lock, [&] {
    if (state.closed) return true;
    room = state.table->MakeRoom(rows.count, state.wanted());
    return room == Table::Room::kNow ||
           (room == Table::Room::kNever && !state.waiting_sizes.empty());
  });
  if (state.closed) return Closed();
  if (!in_time) return absl::DeadlineExceededError("the queue stayed full");
  if (room == Table::Room::kNever) {
    return Invalid("a queue of capacity ", state.options.capacity, " cannot take ", rows.count,
                   " rows while it fills a batch of ", state.wanted(), "; raise the capacity");
  }
  state.table->Add(rows, ids);
  const bool wake = !state.waiting_sizes.empty() && state.table->CanSample(state.wanted());
  lock.unlock();
  if (wake) state.can_sample.notify_all();
  return absl::OkStatus();
}

void ReplayBuffer::CloseStream(int64_t stream) {
  const std::lock_guard lock(state_->mutex);
  state_->table->CloseStream(stream);
  state_->can_add.notify_all();
}

absl::StatusOr<Batch> ReplayBuffer::Fetch(int64_t size, Timeout timeout,
                                          const std::stop_token& stop) {
  State& state = *state_;
  RETURN_IF_ERROR(state.table->CheckSample(size));
  const Deadline deadline(timeout);
  const std::stop_callback wake(stop, [&] {
    const std::lock_guard lock(state.mutex);
    state.can_sample.notify_all();
  });
  while (true) {
    // The slot comes first, so that the rows are as fresh as can be when they are chosen.
    ASSIGN_OR_RETURN(const Batch batch, state.feed->Lease(size));
    std::unique_lock lock(state.mutex);
    state.last_size = size;
    const auto done = [&] {
      return state.closed || stop.stop_requested() || state.table->CanSample(size);
    };
    if (!done()) {
      const auto waiting = state.waiting_sizes.insert(size);
      state.can_add.notify_all();  // A full queue may now drop stalled rows.
      const bool in_time = deadline.Wait(state.can_sample, lock, done);
      state.waiting_sizes.erase(waiting);
      if (!in_time) {
        return absl::DeadlineExceededError(absl::StrCat("no batch of ", size, " came in time; ",
                                                        state.table->ready(), " are ready"));
      }
    }
    if (stop.stop_requested() || (state.closed && !state.table->is_queue())) return Closed();
    if (!state.table->CanSample(size)) {
      size = state.table->ready();
      if (size == 0) return Closed();
      continue;
    }
    state.table->Sample(Feed::Ids(batch), batch.host_block());
    lock.unlock();
    state.can_add.notify_all();
    RETURN_IF_ERROR(state.feed->Send(batch));
    return batch;
  }
}

absl::StatusOr<Batch> ReplayBuffer::Sample(int64_t size, Stream stream, Timeout timeout) {
  ASSIGN_OR_RETURN(Batch batch, Fetch(size, timeout, {}));
  RETURN_IF_ERROR(Feed::Deliver(batch, stream));
  return batch;
}

void ReplayBuffer::Close() {
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->can_add.notify_all();
  state_->can_sample.notify_all();
}

ReplayStats ReplayBuffer::stats() const {
  const std::lock_guard lock(state_->mutex);
  ReplayStats stats = state_->table->stats();
  stats.batch_transfers = state_->feed->transfers();
  return stats;
}

}  // namespace rollpack
