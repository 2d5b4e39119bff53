#include "rollpack/replay_buffer.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <utility>

#include "replay/deadline.h"
#include "replay/feed.h"
#include "replay/options.h"
#include "replay/rate_limiter.h"
#include "replay/table.h"
#include "schema/files.h"
#include "schema/status.h"

namespace rollpack {
namespace {

absl::Status Closed() { return absl::OutOfRangeError("the buffer is closed"); }

// What exists once the fields are known.
struct Contents {
  std::unique_ptr<Table> table;
  std::shared_ptr<Feed> samples;
  std::shared_ptr<Feed> rows;  // For Get.

  static absl::StatusOr<std::unique_ptr<Contents>> Create(const ReplayOptions& options) {
    auto contents = std::make_unique<Contents>();
    ASSIGN_OR_RETURN(contents->table, Table::Create(options));
    ASSIGN_OR_RETURN(contents->samples,
                     Feed::Create(contents->table->batch_spec(), options.device));
    std::vector<Field> fields = options.spec.fields();
    fields.push_back({Batch::kIds, {}, DType::kInt64});
    ASSIGN_OR_RETURN(Spec spec, Spec::Create(std::move(fields)));
    ASSIGN_OR_RETURN(contents->rows, Feed::Create(std::move(spec), options.device));
    return contents;
  }
};

}  // namespace

struct ReplayBuffer::State {
  bool is_queue = false;
  std::atomic<const Contents*> contents = nullptr;  // Set once. Its table needs the lock.

  std::mutex mutex;  // Guards all below.
  ReplayOptions options;
  std::unique_ptr<Contents> owned;
  std::optional<RateLimiter> limiter;
  std::condition_variable can_add;
  std::condition_variable can_sample;
  std::multiset<int64_t> waiting_sizes;  // Of the samples that wait now.
  int64_t last_size = 0;                 // Of the latest sample that was asked for.
  bool closed = false;

  // The size of the sample that is expected to go next.
  int64_t wanted() const { return waiting_sizes.empty() ? last_size : *waiting_sizes.begin(); }

  bool CanSample(int64_t size) const {
    return owned != nullptr && owned->table->CanSample(size) &&
           (!limiter || limiter->CanSample(owned->table->counts(), size));
  }

  // Whether a whole buffer's worth of rows has been evicted with no window ever complete.
  bool IsTooSmall() const {
    return owned != nullptr && owned->table->counts().windows_completed == 0 &&
           owned->table->counts().evicted >= options.capacity;
  }

  void WakeSamplers() {
    if (!waiting_sizes.empty() && (CanSample(wanted()) || IsTooSmall())) can_sample.notify_all();
  }

  void Settle(const Batch& batch, bool delivered) {
    if (!is_queue) return;
    const std::lock_guard lock(mutex);
    owned->table->Settle(batch.ids(), delivered);
    can_add.notify_all();
    WakeSamplers();
  }

  // Waits until a sample can be drawn, and returns its size.
  absl::StatusOr<int64_t> AwaitSample(std::unique_lock<std::mutex>& lock, int64_t size,
                                      const Deadline& deadline, const std::stop_token& stop) {
    if (limiter) RETURN_IF_ERROR(limiter->ExpectSample(size));
    last_size = size;
    const auto done = [&] {
      return closed || stop.stop_requested() || CanSample(size) || IsTooSmall();
    };
    if (!done()) {
      const auto waiting = waiting_sizes.insert(size);
      can_add.notify_all();  // A full queue may now drop stalled rows.
      deadline.Wait(can_sample, lock, done);
      waiting_sizes.erase(waiting);
    }
    const int64_t ready = owned == nullptr ? 0 : owned->table->counts().windows_ready;
    if (stop.stop_requested() || (closed && (!is_queue || ready == 0))) return Closed();
    if (closed) return std::min(size, ready);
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
};

absl::StatusOr<std::unique_ptr<ReplayBuffer>> ReplayBuffer::Create(ReplayOptions options) {
  RETURN_IF_ERROR(CheckOptions(options));
  if (options.device == nullptr) {
    ASSIGN_OR_RETURN(options.device, Device::Open("cpu"));
  }
  auto state = std::make_unique<State>();
  state->is_queue = std::holds_alternative<Fifo>(options.sampler);
  if (options.limiter) state->limiter.emplace(*options.limiter);
  if (!options.fields_follow) {
    ASSIGN_OR_RETURN(state->owned, Contents::Create(options));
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
  const Contents* contents = state_->contents;
  return contents == nullptr ? Spec() : contents->table->batch_spec();
}

absl::Status ReplayBuffer::SetFields(Spec spec, const Rows* first) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  if (state.closed) return Closed();
  if (state.owned != nullptr) return absl::AlreadyExistsError("the fields are set already");
  ReplayOptions options = state.options;
  options.spec = std::move(spec);
  options.fields_follow = false;
  ASSIGN_OR_RETURN(std::unique_ptr<Contents> contents, Contents::Create(options));
  if (first != nullptr) RETURN_IF_ERROR(contents->table->Prepare(*first).status());
  state.options = std::move(options);
  state.owned = std::move(contents);
  state.contents = state.owned.get();
  state.can_sample.notify_all();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::Add(const Rows& rows, Timeout timeout, std::span<int64_t> ids) {
  State& state = *state_;
  const Contents* contents = state.contents;
  if (contents == nullptr) return Invalid("the buffer's fields have not been set");
  if (!ids.empty() && std::ssize(ids) != rows.count) {
    return Invalid("ids: got room for ", ids.size(), ", but there are ", rows.count, " rows");
  }
  Table& table = *contents->table;
  ASSIGN_OR_RETURN(const StoredColumns stored, table.Prepare(rows));

  std::unique_lock lock(state.mutex);
  absl::Status refused;
  const bool in_time = Deadline(timeout).Wait(state.can_add, lock, [&] {
    if (state.closed) {
      refused = Closed();
      return true;
    }
    if (rows.count == 0) return true;
    if (state.limiter) {
      refused = state.limiter->ExpectInsert(table.counts(), rows.count);
      return !refused.ok() || state.limiter->CanInsert(table.counts(), rows.count);
    }
    const Table::Room room = table.MakeRoom(rows.count, state.wanted());
    if (room == Table::Room::kNever && !state.waiting_sizes.empty()) {
      refused = Invalid("a queue of capacity ", state.options.capacity, " cannot take ", rows.count,
                        " rows while it fills a batch of ", state.wanted(), "; raise the capacity");
    }
    return !refused.ok() || room == Table::Room::kNow;
  });
  RETURN_IF_ERROR(refused);
  if (!in_time) {
    return absl::DeadlineExceededError(state.limiter ? "the limiter waits for more samples"
                                                     : "the queue stayed full");
  }
  table.Add(rows, stored, ids);
  state.WakeSamplers();
  // Evictions can take the buffer back below its minimum, where waiting adds may pass.
  if (state.limiter) state.can_add.notify_all();
  return absl::OkStatus();
}

void ReplayBuffer::CloseStream(int64_t stream) {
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
  const Contents& contents = *state.contents;
  RETURN_IF_ERROR(contents.table->CheckSample(size));
  while (true) {
    // The slot comes first, so that the rows are as fresh as can be when they are chosen.
    ASSIGN_OR_RETURN(Batch batch, contents.samples->Lease(size));
    std::unique_lock lock(state.mutex);
    ASSIGN_OR_RETURN(size, state.AwaitSample(lock, size, deadline, stop));
    if (size != batch.host_block().rows()) continue;
    contents.table->Sample(beta, batch.host_block());
    lock.unlock();
    if (state.limiter) state.can_add.notify_all();
    absl::Status sent = contents.samples->Send(batch);
    if (sent.ok()) return batch;
    PutBack(batch);
    return sent;
  }
}

absl::Status ReplayBuffer::Deliver(const Batch& batch, Stream stream) {
  absl::Status delivered = Feed::Deliver(batch, stream);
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
  const Contents* contents = state_->contents;
  if (contents == nullptr) return Invalid("ids: no row has been added yet");
  ASSIGN_OR_RETURN(Batch batch, contents->rows->Lease(std::ssize(ids)));
  {
    const std::lock_guard lock(state_->mutex);
    RETURN_IF_ERROR(contents->table->Get(ids, batch.host_block()));
  }
  RETURN_IF_ERROR(contents->rows->Send(batch));
  RETURN_IF_ERROR(Feed::Deliver(batch, stream));
  return batch;
}

absl::Status ReplayBuffer::UpdatePriorities(std::span<const int64_t> ids,
                                            std::span<const double> priorities) {
  const std::lock_guard lock(state_->mutex);
  if (state_->owned == nullptr) return Invalid("ids: no row has been added yet");
  RETURN_IF_ERROR(state_->owned->table->UpdatePriorities(ids, priorities));
  state_->WakeSamplers();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::Save(const std::filesystem::path& path) const {
  return ReplaceFile(path, [&](std::FILE* file) {
    const std::lock_guard lock(state_->mutex);
    ArchiveWriter out(file);
    SaveOptions(state_->options, out);
    if (state_->owned != nullptr) state_->owned->table->Save(out);
    out.Seal();
  });
}

absl::StatusOr<std::unique_ptr<ReplayBuffer>> ReplayBuffer::Load(const std::filesystem::path& path,
                                                                 std::shared_ptr<Device> device) {
  ASSIGN_OR_RETURN(const File file, OpenFile(path, "r"));
  const auto load = [&]() -> absl::StatusOr<std::unique_ptr<ReplayBuffer>> {
    ArchiveReader in(file.get());
    ASSIGN_OR_RETURN(ReplayOptions options, LoadOptions(in));
    options.device = std::move(device);
    ASSIGN_OR_RETURN(std::unique_ptr<ReplayBuffer> buffer, Create(std::move(options)));
    if (buffer->state_->owned != nullptr) buffer->state_->owned->table->Load(in);
    if (!in.CheckSeal() || std::fgetc(file.get()) != EOF) return DamagedFile();
    return buffer;
  };
  absl::StatusOr<std::unique_ptr<ReplayBuffer>> buffer = load();
  RETURN_IF_ERROR(About("cannot load " + Quote(path.string()), buffer.status()));
  return buffer;
}

void ReplayBuffer::Close() {
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->can_add.notify_all();
  state_->can_sample.notify_all();
}

ReplayStats ReplayBuffer::stats() const {
  const std::lock_guard lock(state_->mutex);
  if (state_->owned == nullptr) return {};
  ReplayStats stats = state_->owned->table->counts();
  stats.bytes = state_->owned->table->bytes();
  stats.batch_transfers = state_->owned->samples->transfers();
  return stats;
}

}  // namespace rollpack
