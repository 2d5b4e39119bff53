// The way of a row through the buffer: Add stores it, and Sample chooses it and sends it to a
// device. This file holds the order of those steps. buffer_state.cc holds the waits between them.

#include "rollpack/replay_buffer.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>

#include "replay/buffer/buffer_state.h"
#include "replay/buffer/check_options.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::Status ReplayBuffer::Add(const Rows& rows, Timeout timeout, std::span<int64_t> ids) {
  State& state = *state_;
  const BufferContents* contents = state.contents;
  if (contents == nullptr) return Invalid("the buffer's fields have not been set");
  if (!ids.empty() && std::ssize(ids) != rows.count) {
    return Invalid("ids: got room for ", ids.size(), ", but there are ", rows.count, " rows");
  }
  ASSIGN_OR_RETURN(const StoredColumns stored, contents->table->Prepare(rows));
  RETURN_IF_ERROR(state.CheckProcess());
  const DeviceWait wait = state.UntilClosed(timeout);
  if (timeout != kPoll) {
    // Rows from a device that were added earlier must be stored first.
    RETURN_IF_ERROR(state.downloads.Await(state.last_row_download, wait));
    RETURN_IF_ERROR(state.TakeDeferredError());
  }

  State::Lock lock = state.SpinThenLock();
  if (state.writer_sequences.Has(rows.receipt)) return absl::OkStatus();
  for (bool waited = true; waited;) {
    RETURN_IF_ERROR(state.AwaitRoom(lock, rows.count, wait.deadline()));
    ASSIGN_OR_RETURN(waited, state.AwaitDeviceRead(lock, rows.count, wait));
  }
  if (state.writer_sequences.Has(rows.receipt)) return absl::OkStatus();  // Stored during the wait.
  return CatchOutOfMemory("these rows", [&] {
    state.StoreRows(rows, stored, ids);
    state.writer_sequences.Record(rows.receipt);
    return absl::OkStatus();
  });
}

absl::StatusOr<Batch> ReplayBuffer::Sample(int64_t size, Stream stream, Timeout timeout,
                                           std::optional<double> beta) {
  ASSIGN_OR_RETURN(Batch batch, Fetch(size, beta, timeout, {}));
  RETURN_IF_ERROR(Deliver(batch, stream));
  return batch;
}

absl::StatusOr<Batch> ReplayBuffer::SampleOnHost(int64_t size, Timeout timeout,
                                                 std::optional<double> beta) {
  ASSIGN_OR_RETURN(Batch batch, Fetch(size, beta, timeout, {}, /*on_host=*/true));
  RETURN_IF_ERROR(Deliver(batch, nullptr));
  return batch;
}

absl::StatusOr<Batch> ReplayBuffer::Fetch(int64_t size, std::optional<double> beta, Timeout timeout,
                                          const std::stop_token& stop, bool on_host) {
  State& state = *state_;
  if (size < 1) return Invalid("a batch needs a size of 1 or more, got ", size);
  if (beta) RETURN_IF_ERROR(CheckBeta(*beta));
  RETURN_IF_ERROR(state.CheckProcess());
  const DeviceWait wait = state.UntilEnded(timeout, stop);
  const std::stop_callback wake(stop, [&] {
    const std::lock_guard lock(state.mutex);
    state.can_sample.notify_all();
  });
  RETURN_IF_ERROR(state.AwaitFields(size, wait.deadline(), stop));
  const BufferContents& contents = *state.contents;
  Table& table = *contents.table;
  RETURN_IF_ERROR(table.CheckSample(size));
  const Feed::BatchKind& kind =
      on_host && state.is_for_gpu ? contents.host_samples : contents.samples;

  while (true) {
    // The batch's memory comes first, so that the rows are as new as can be when they are chosen.
    ASSIGN_OR_RETURN(Batch batch, contents.feed->Lease(kind, size, wait));
    RETURN_IF_ERROR(state.YieldToWaitingAdd(wait));
    State::Lock lock = state.SpinThenLock();
    ASSIGN_OR_RETURN(size, state.AwaitSample(lock, size, wait.deadline(), stop));
    if (size != batch.block().rows()) continue;  // A closed queue's last batch may be short.

    BatchSlot& slot = SlotPool::SlotOf(batch);
    slot.gathered.first = std::chrono::steady_clock::now();
    ASSIGN_OR_RETURN(const std::span<const int64_t> rows, table.Sample(beta, slot.upload));
    slot.in_delivery = table.sampler().in_delivery() > 0;
    slot.is_prefetched = stop.stop_possible() && !table.is_queue();
    if (slot.is_prefetched) state.prefetched.push_back(batch);
    if (state.limiter) state.can_add.notify_all();
    absl::Status sent = CatchOutOfMemory("this batch", [&] {
      return contents.feed->Send(kind, batch, {rows, table.next_slot(), slot.in_delivery},
                                 std::move(lock));
    });
    slot.gathered.second = std::chrono::steady_clock::now();
    if (sent.ok()) return batch;
    PutBack(batch);
    return sent;
  }
}

absl::Status ReplayBuffer::Deliver(const Batch& batch, Stream stream) {
  absl::Status delivered = batch.UseOn(stream);
  state_->FinishDelivery(batch, delivered.ok());
  return delivered;
}

void ReplayBuffer::PutBack(const Batch& batch) {
  state_->FinishDelivery(batch, /*delivered=*/false);
}

absl::StatusOr<Batch> ReplayBuffer::Get(std::span<const int64_t> ids, Stream stream,
                                        Timeout timeout) {
  State& state = *state_;
  const BufferContents* contents = state.contents;
  if (contents == nullptr) return Invalid("ids: no row has been added yet");
  const DeviceWait wait{Deadline(timeout)};
  RETURN_IF_ERROR(state.AwaitDownloads(timeout));
  ASSIGN_OR_RETURN(Batch batch, contents->feed->Lease(contents->rows, std::ssize(ids), wait));
  RETURN_IF_ERROR(state.YieldToWaitingAdd(wait));
  std::ranges::copy(ids, SlotPool::SlotOf(batch).upload.values<int64_t>(Batch::kIds).begin());

  State::Lock lock = state.SpinThenLock();
  ASSIGN_OR_RETURN(const std::span<const int64_t> rows, contents->table->SlotsOf(ids));
  const absl::Status sent = contents->feed->Send(
      contents->rows, batch, {rows, contents->table->next_slot()}, std::move(lock));
  RETURN_IF_ERROR(sent);
  RETURN_IF_ERROR(batch.UseOn(stream));
  return batch;
}

void ReplayBuffer::CloseStream(int64_t stream) {
  if (!state_->CheckProcess().ok()) return;
  state_->downloads.Await(state_->downloads.started());
  CloseHostStream(stream);
}

void ReplayBuffer::CloseHostStream(int64_t stream) {
  const std::lock_guard lock(state_->mutex);
  if (state_->owned_contents == nullptr) return;
  state_->ChangeAfterSave(
      [&table = *state_->owned_contents->table, stream] { table.CloseStream(stream); });
  state_->can_add.notify_all();
}

void ReplayBuffer::ForgetWriter(uint64_t writer) {
  const std::lock_guard lock(state_->mutex);
  state_->ChangeAfterSave(
      [&sequences = state_->writer_sequences, writer] { sequences.Forget(writer); });
}

void ReplayBuffer::Close() {
  if (!state_->CheckProcess().ok()) return;
  state_->Close();
  state_->downloads.Await(state_->downloads.started());
}

absl::Status ReplayBuffer::CloseAndFlush(Timeout timeout) {
  if (!state_->CheckProcess().ok()) return absl::OkStatus();
  state_->Close();
  return Flush(timeout);
}

bool ReplayBuffer::CanSample(int64_t size) const {
  const State::Lock lock = state_->LockToRead();
  return state_->CanSample(size);
}

bool ReplayBuffer::has_evicted_early() const { return state_->has_evicted_early; }

void ReplayBuffer::Diverge(uint64_t copy_number) { state_->Diverge(copy_number); }

ReplayStats ReplayBuffer::stats() const {
  State& state = *state_;
  const State::Lock lock = state.LockToRead();
  const BufferContents* const contents = state.owned_contents.get();
  if (contents == nullptr) return {.route = state.options.route};
  ReplayStats stats = contents->table->stats();
  stats.batch_transfers = contents->samples.transfers;
  stats.batch_bytes = contents->samples.bytes;
  stats.get_transfers = contents->rows.transfers;
  stats.arriving = state.arriving;
  stats.refused_calls = state.refused_calls;
  stats.route = contents->feed->RouteFor(contents->samples.plan, state.last_sample_size);
  return stats;
}

}  // namespace rollpack
