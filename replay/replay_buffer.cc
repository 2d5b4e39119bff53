#include "rollpack/replay_buffer.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "replay/buffer_state.h"
#include "replay/options.h"
#include "schema/files.h"
#include "schema/status.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<ReplayBuffer>> ReplayBuffer::Create(ReplayOptions options) {
  RETURN_IF_ERROR(CheckOptions(options));
  if (options.device == nullptr) {
    ASSIGN_OR_RETURN(options.device, Device::Open("cpu"));
  }
  auto state = std::make_unique<State>();
  state->is_queue = std::holds_alternative<Fifo>(options.sampler);
  if (options.limiter) state->limiter.emplace(*options.limiter);
  if (!options.fields_follow) {
    ASSIGN_OR_RETURN(state->owned, BufferContents::Create(options));
    state->contents = state->owned.get();
  }
  state->options = std::move(options);
  return std::unique_ptr<ReplayBuffer>(new ReplayBuffer(std::move(state)));
}

ReplayBuffer::ReplayBuffer(std::unique_ptr<State> state) : state_(std::move(state)) {}
ReplayBuffer::~ReplayBuffer() = default;

ReplayOptions ReplayBuffer::options() const {
  const std::lock_guard lock(state_->mutex);
  return state_->options;
}

Spec ReplayBuffer::batch_spec() const {
  const BufferContents* contents = state_->contents;
  return contents == nullptr ? Spec() : contents->samples.recipe.batch;
}

absl::Status ReplayBuffer::SetFields(Spec spec, const Rows* first) {
  return SetFieldsIf(std::move(spec), [&](const Table& table) {
    return first == nullptr ? absl::OkStatus() : table.Prepare(*first).status();
  });
}

absl::Status ReplayBuffer::SetFieldsIf(Spec spec,
                                       const std::function<absl::Status(const Table&)>& accepts) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  if (state.closed) return ClosedBuffer();
  if (state.owned != nullptr) return absl::AlreadyExistsError("the fields are set already");
  ReplayOptions options = state.options;
  options.spec = std::move(spec);
  options.fields_follow = false;
  ASSIGN_OR_RETURN(std::unique_ptr<BufferContents> contents, BufferContents::Create(options));
  RETURN_IF_ERROR(accepts(*contents->table));
  state.options = std::move(options);
  state.owned = std::move(contents);
  state.contents = state.owned.get();
  state.can_sample.notify_all();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::SetLimiter(const std::optional<RateLimit>& limit) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  ReplayOptions options = state.options;
  options.limiter = limit;
  RETURN_IF_ERROR(CheckOptions(options));
  state.options = std::move(options);
  state.limiter = limit ? std::optional(RateLimiter(*limit)) : std::nullopt;
  state.can_add.notify_all();
  state.can_sample.notify_all();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::Add(const Rows& rows, Timeout timeout, std::span<int64_t> ids) {
  State& state = *state_;
  const BufferContents* contents = state.contents;
  if (contents == nullptr) return Invalid("the buffer's fields have not been set");
  if (!ids.empty() && std::ssize(ids) != rows.count) {
    return Invalid("ids: got room for ", ids.size(), ", but there are ", rows.count, " rows");
  }
  ASSIGN_OR_RETURN(const StoredColumns stored, contents->table->Prepare(rows));
  state.inbox.Await(state.last_add);
  RETURN_IF_ERROR(state.TakeRefusal());

  std::unique_lock lock(state.mutex);
  if (state.receipts.Has(rows.receipt)) return absl::OkStatus();
  RETURN_IF_ERROR(state.AwaitRoom(lock, rows.count, timeout));
  if (state.receipts.Has(rows.receipt)) return absl::OkStatus();  // It came during the wait.
  state.Store(rows, stored, ids);
  state.receipts.Note(rows.receipt);
  return absl::OkStatus();
}

void ReplayBuffer::ForgetWriter(uint64_t writer) {
  const std::lock_guard lock(state_->mutex);
  state_->receipts.Forget(writer);
}

void ReplayBuffer::CloseStream(int64_t stream) {
  state_->inbox.Await(state_->inbox.posted());
  const std::lock_guard lock(state_->mutex);
  if (state_->owned != nullptr) state_->owned->table->CloseStream(stream);
  state_->can_add.notify_all();
}

absl::StatusOr<Batch> ReplayBuffer::Fetch(int64_t size, std::optional<double> beta, Timeout timeout,
                                          const std::stop_token& stop) {
  State& state = *state_;
  if (size < 1) return Invalid("a batch needs a size of 1 or more, got ", size);
  if (beta) RETURN_IF_ERROR(CheckBeta(*beta));
  const Deadline deadline(timeout);
  const std::stop_callback wake(stop, [&] {
    const std::lock_guard lock(state.mutex);
    state.can_sample.notify_all();
  });
  if (state.contents == nullptr) {
    std::unique_lock lock(state.mutex);
    deadline.Wait(state.can_sample, lock,
                  [&] { return state.owned != nullptr || state.closed || stop.stop_requested(); });
    if (state.owned == nullptr) return state.AwaitSample(lock, size, deadline, stop).status();
  }
  const BufferContents& contents = *state.contents;
  RETURN_IF_ERROR(contents.table->CheckSample(size));
  while (true) {
    // The slot comes first, so that the rows are as fresh as can be when they are chosen.
    ASSIGN_OR_RETURN(Batch batch, contents.feed->Lease(contents.samples, size));
    std::unique_lock lock(state.mutex);
    ASSIGN_OR_RETURN(size, state.AwaitSample(lock, size, deadline, stop));
    if (size != batch.block().rows()) continue;
    FeedSlot& slot = SlotPool::SlotOf(batch);
    slot.gathered.first = std::chrono::steady_clock::now();
    const absl::StatusOr<int64_t> bytes =
        contents.feed->Send(contents.samples, batch, contents.table->Sample(beta, slot.ticket));
    slot.gathered.second = std::chrono::steady_clock::now();
    state.batch_transfers += bytes.ok() ? batch.transfers() : 0;
    state.batch_bytes += bytes.value_or(0);
    if (state.limiter) state.can_add.notify_all();
    lock.unlock();
    if (bytes.ok()) return batch;
    PutBack(batch);
    return bytes.status();
  }
}

absl::Status ReplayBuffer::Deliver(const Batch& batch, Stream stream) {
  absl::Status delivered = batch.UseOn(stream);
  state_->Settle(batch, delivered.ok());
  return delivered;
}

void ReplayBuffer::PutBack(const Batch& batch) { state_->Settle(batch, /*delivered=*/false); }

absl::StatusOr<Batch> ReplayBuffer::Sample(int64_t size, Stream stream, Timeout timeout,
                                           std::optional<double> beta) {
  ASSIGN_OR_RETURN(Batch batch, Fetch(size, beta, timeout, {}));
  RETURN_IF_ERROR(Deliver(batch, stream));
  return batch;
}

absl::StatusOr<Batch> ReplayBuffer::Get(std::span<const int64_t> ids, Stream stream) {
  const BufferContents* contents = state_->contents;
  if (contents == nullptr) return Invalid("ids: no row has been added yet");
  RETURN_IF_ERROR(Flush());
  ASSIGN_OR_RETURN(Batch batch, contents->feed->Lease(contents->rows, std::ssize(ids)));
  std::ranges::copy(ids, SlotPool::SlotOf(batch).ticket.values<int64_t>(Batch::kIds).begin());
  {
    const std::lock_guard lock(state_->mutex);
    ASSIGN_OR_RETURN(const std::span<const int64_t> slots, contents->table->SlotsOf(ids));
    RETURN_IF_ERROR(contents->feed->Send(contents->rows, batch, slots).status());
  }
  RETURN_IF_ERROR(batch.UseOn(stream));
  return batch;
}

absl::Status ReplayBuffer::UpdatePriorities(std::span<const int64_t> ids,
                                            std::span<const double> priorities) {
  RETURN_IF_ERROR(Flush());
  const std::lock_guard lock(state_->mutex);
  if (state_->owned == nullptr) return Invalid("ids: no row has been added yet");
  RETURN_IF_ERROR(state_->owned->table->UpdatePriorities(ids, priorities));
  state_->WakeSamplers();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::Save(const std::filesystem::path& path) const {
  RETURN_IF_ERROR(Flush());
  return ReplaceFile(path, [&](std::FILE* file) {
    const std::lock_guard lock(state_->mutex);
    ArchiveWriter out(file);
    SaveOptions(state_->options, out);
    if (state_->owned != nullptr) state_->owned->table->Save(out);
    state_->receipts.Save(out);
    out.Seal();
  });
}

absl::StatusOr<std::unique_ptr<ReplayBuffer>> ReplayBuffer::Load(const std::filesystem::path& path,
                                                                 std::shared_ptr<Device> device,
                                                                 Route route,
                                                                 int64_t gather_threads) {
  ASSIGN_OR_RETURN(const File file, OpenFile(path, "r"));
  const auto load = [&]() -> absl::StatusOr<std::unique_ptr<ReplayBuffer>> {
    ArchiveReader in(file.get());
    ASSIGN_OR_RETURN(ReplayOptions options, LoadOptions(in));
    options.device = std::move(device);
    options.route = route;
    options.gather_threads = gather_threads;
    ASSIGN_OR_RETURN(std::unique_ptr<ReplayBuffer> buffer, Create(std::move(options)));
    if (buffer->state_->owned != nullptr) buffer->state_->owned->table->Load(in);
    buffer->state_->receipts.Load(in);
    if (!in.CheckSeal() || std::fgetc(file.get()) != EOF) return DamagedFile();
    return buffer;
  };
  absl::StatusOr<std::unique_ptr<ReplayBuffer>> buffer = load();
  RETURN_IF_ERROR(About("cannot load " + Quote(path.string()), buffer.status()));
  return buffer;
}

void ReplayBuffer::Close() {
  state_->inbox.Await(state_->inbox.posted());
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->can_add.notify_all();
  state_->can_sample.notify_all();
}

ReplayStats ReplayBuffer::stats() const {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  if (state.owned == nullptr) return {.route = state.options.route};
  ReplayStats stats = state.owned->table->counts();
  stats.bytes = state.owned->table->bytes();
  stats.batch_transfers = state.batch_transfers;
  stats.batch_bytes = state.batch_bytes;
  stats.arriving = state.arriving;
  stats.refused_calls = state.refused_calls;
  stats.route = state.owned->feed->RouteFor(state.owned->samples.recipe, state.last_size);
  return stats;
}

}  // namespace rollpack
