#include "replay/table.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "replay/uniform_sampler.h"
#include "rollpack/batch.h"
#include "schema/status.h"

namespace rollpack {
namespace {

constexpr int64_t kRun = 16;  // Few enough rows to stay in the cache from field to field.

// From a list with an entry for each row, or one for all.
template <typename T>
T ForRow(std::span<const T> values, int64_t row) {
  return values[values.size() > 1 ? row : 0];
}

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> Table::Create(const ReplayOptions& options) {
  if (options.spec.size() == 0) return Invalid("a buffer needs at least one field");
  ASSIGN_OR_RETURN(Assembler assembler, Assembler::Create(options.spec, options.window));
  ASSIGN_OR_RETURN(Store store, Store::Create(options));
  return std::unique_ptr<Table>(new Table(options, std::move(assembler), std::move(store)));
}

Table::Table(const ReplayOptions& options, Assembler assembler, Store store)
    : options_(options),
      assembler_(std::move(assembler)),
      ring_(options.capacity, std::holds_alternative<Fifo>(options.sampler)),
      store_(std::move(store)),
      window_(ring_, WindowShape::Of(options.window)) {
  if (std::holds_alternative<Fifo>(options.sampler)) {
    sampler_ = std::make_unique<FifoSampler>(options.capacity);
    holds_.resize(options.capacity);
  } else if (const auto* prioritized = std::get_if<Prioritized>(&options.sampler)) {
    sampler_ = std::make_unique<PrioritizedSampler>(*prioritized, options.capacity, options.seed);
  } else if (std::holds_alternative<std::monostate>(options.window)) {
    sampler_ = std::make_unique<UniformRowSampler>(ring_, options.seed);
  } else {
    sampler_ = std::make_unique<UniformSampler>(options.capacity, options.seed);
  }
  queue_ = dynamic_cast<FifoSampler*>(sampler_.get());
  prioritized_ = dynamic_cast<PrioritizedSampler*>(sampler_.get());
}

absl::Status Table::CheckPriorityCount(int64_t priorities, int64_t rows) const {
  if (prioritized_ == nullptr) return Invalid("priorities: the sampler is not Prioritized");
  if (priorities == 1 || priorities == rows) return absl::OkStatus();
  return Invalid("priorities: got ", priorities, " for ", rows, " rows");
}

absl::Status Table::CheckPriorities(std::span<const double> priorities) const {
  return PrioritizedSampler::CheckPriorities(std::get<Prioritized>(options_.sampler), priorities);
}

absl::Status Table::Check(int64_t rows, int64_t streams, int64_t priorities) const {
  if (rows < 0) return Invalid("got ", rows, " rows");
  if (streams > 1 && streams != rows) {
    return Invalid("streams: got ", streams, " for ", rows, " rows");
  }
  if (streams == 0 && rows > 1 &&
      (!std::holds_alternative<std::monostate>(options_.window) ||
       std::ranges::any_of(spec().fields(), [](const Field& field) { return field.stack > 0; }))) {
    return Invalid("streams: a window or a stack needs to know which environment each row is ",
                   "from; give a number for each row, or one number for one trajectory");
  }
  if (queue_ != nullptr && rows > options_.capacity) {
    return Invalid("cannot add ", rows, " rows to a queue of capacity ", options_.capacity);
  }
  return priorities == 0 ? absl::OkStatus() : CheckPriorityCount(priorities, rows);
}

absl::StatusOr<StoredColumns> Table::Prepare(const Rows& rows) const {
  if (rows.columns.size() != spec().size()) {
    return Invalid("got ", rows.columns.size(), " columns for ", spec().size(), " fields");
  }
  for (size_t i = 0; i < spec().size() && rows.count > 0; ++i) {
    if (rows.columns[i].data == nullptr) return FieldError(spec()[i].name, "is missing");
  }
  RETURN_IF_ERROR(Check(rows.count, std::ssize(rows.streams), std::ssize(rows.priorities)));
  if (!rows.priorities.empty()) RETURN_IF_ERROR(CheckPriorities(rows.priorities));
  return StoredColumns::Encode(spec(), store_.layout(), rows);
}

Table::Room Table::MakeRoom(int64_t rows, int64_t wanted) {
  if (HasRoom(rows)) return Room::kNow;
  if (queue_->lent() > 0 || CanSample(std::max<int64_t>(wanted, 1))) return Room::kAfterSample;
  if (ring_.room() + std::ssize(orphans_) + window_.waiting_rows() < rows) return Room::kNever;
  for (; ring_.room() < rows && !orphans_.empty(); orphans_.pop_back()) {
    Release(orphans_.back(), counts_.stalled);
  }
  while (ring_.room() < rows && window_.waiting_rows() > 0) {
    for (const int64_t id : window_.Close(window_.StalestStream())) {
      Release(ring_.SlotOf(id), counts_.stalled);
    }
  }
  Recount();
  return ring_.room() >= rows ? Room::kNow : Room::kNever;
}

void Table::Add(const Rows& rows, const StoredColumns& stored, std::span<int64_t> ids) {
  window_.ForgetEmptyStreams();
  if (queue_ != nullptr) {
    for (int64_t row = 0; row < rows.count; row += kRun) Enqueue(rows, stored, row, ids);
  } else if (RowsStandAlone() && prioritized_ == nullptr) {
    AddInBulk(rows.count, stored, ids);
  } else {
    for (int64_t row = 0; row < rows.count; ++row) {
      const int64_t id = AddOne(rows, stored, row);
      if (!ids.empty()) ids[row] = id;
    }
  }
  counts_.added += rows.count;
  Recount();
}

int64_t Table::AddOne(const Rows& rows, const StoredColumns& stored, int64_t row) {
  while (ring_.room() == 0 || !store_.HasRoom()) {
    const int64_t oldest = ring_.SlotOf(ring_.oldest());
    sampler_->Withdraw(oldest);
    Erase(oldest);
    ++counts_.evicted;
  }
  const int64_t id = ring_.Claim();
  const int64_t slot = ring_.SlotOf(id);
  store_.readers().Await(id - ring_.capacity());
  store_.Write(slot, stored.columns(), row, 1);
  if (!rows.priorities.empty()) {
    prioritized_->SetPriority(slot, ForRow(rows.priorities, row));
  } else if (prioritized_ != nullptr) {
    prioritized_->SetDefaultPriority(slot);
  }
  if (RowsStandAlone()) {
    Complete({&id, 1});
  } else {
    Continue(rows, stored, row, id, StreamOf(rows, row));
  }
  return id;
}

// The streams are opened first, so that their cache misses overlap.
void Table::Enqueue(const Rows& rows, const StoredColumns& stored, int64_t first,
                    std::span<int64_t> ids) {
  const int64_t count = std::min(kRun, rows.count - first);
  const bool stand_alone = RowsStandAlone();
  std::array<Window::Stream*, kRun> streams;
  for (int64_t i = 0; i < count && !stand_alone; ++i) streams[i] = &StreamOf(rows, first + i);

  for (int64_t i = 0; i < count;) {
    const auto [id, run] = ring_.ClaimRun(count - i);
    const int64_t slot = ring_.SlotOf(id);
    store_.readers().Await(id + run - 1 - ring_.capacity());
    store_.Write(slot, stored.columns(), first + i, run);
    std::fill_n(&holds_[slot], run, Hold{.covered = 0, .count = stand_alone ? 0U : 1U});
    if (!ids.empty()) std::iota(&ids[first + i], &ids[first + i] + run, id);
    for (int64_t own = id; own < id + run; ++own, ++i) {
      if (stand_alone) {
        Complete({&own, 1});
      } else {
        Continue(rows, stored, first + i, own, *streams[i]);
      }
    }
  }
}

void Table::AddInBulk(int64_t count, const StoredColumns& stored, std::span<int64_t> ids) {
  std::iota(ids.begin(), ids.end(), ring_.head());
  store_.readers().Await(ring_.head() + count - 1 - ring_.capacity());
  for (int64_t row = 0; row < count;) {
    const int64_t slot = ring_.SlotOf(ring_.head());
    const int64_t run = std::min({kRun, count - row, ring_.capacity() - slot});
    store_.Write(slot, stored.columns(), row, run);
    counts_.evicted += ring_.Overwrite(run);
    row += run;
  }
  counts_.windows_completed += count;
}

bool Table::RowsStandAlone() const {
  return std::holds_alternative<std::monostate>(options_.window) && store_.layout().pools.empty();
}

Window::Stream& Table::StreamOf(const Rows& rows, int64_t row) {
  return window_.Open(rows.streams.empty() ? 0 : ForRow(rows.streams, row));
}

void Table::ShareFrames(const Rows& rows, const StoredColumns& stored, int64_t row, int64_t id,
                        int64_t previous) {
  // With no streams named, a row may continue the one before, or its place in the last add.
  std::array<int64_t, 2> earlier{};
  size_t known = 0;
  for (const int64_t other : {rows.streams.empty() ? id - rows.count : kNoRow, previous}) {
    if (ring_.Contains(other)) earlier[known++] = ring_.SlotOf(other);
  }
  store_.readers().Await(newest_freed_);
  store_.WriteFrames(ring_.SlotOf(id), stored.columns(), row, {earlier.data(), known});
}

void Table::Continue(const Rows& rows, const StoredColumns& stored, int64_t row, int64_t id,
                     Window::Stream& stream) {
  if (!store_.layout().pools.empty()) ShareFrames(rows, stored, row, id, stream.last);
  window_.Append(
      stream, id, window_.shape().ends_with_episode && assembler_.EndsEpisode(rows.columns, row),
      [&](std::span<const int64_t> window) { Complete(window); },
      [&](int64_t passed) {
        if (queue_ != nullptr) Release(ring_.SlotOf(passed), counts_.skipped);
      });
}

void Table::Complete(std::span<const int64_t> window) {
  sampler_->Offer(ring_.SlotOf(window.front()));
  ++counts_.windows_completed;
  if (queue_ == nullptr) return;
  for (const int64_t id : window) {
    Hold& hold = holds_[ring_.SlotOf(id)];
    hold.covered = 1;
    ++hold.count;
  }
}

void Table::CloseStream(int64_t stream) {
  for (const int64_t id : window_.Close(stream)) {
    // Elsewhere than in a queue, the rows stay until they are evicted in their turn.
    if (queue_ != nullptr) Release(ring_.SlotOf(id), counts_.unfinished);
  }
  Recount();
}

absl::Status Table::CheckSample(int64_t count) const {
  const WindowShape& shape = window_.shape();
  // A window that ends with its episode may be one row long.
  const int64_t rows = shape.ends_with_episode ? 1 : shape.length;
  if (queue_ == nullptr || count <= options_.capacity / rows) return absl::OkStatus();
  return Invalid("a queue of capacity ", options_.capacity, " can never fill a batch of ", count,
                 rows > 1 ? absl::StrCat(" x ", rows) : "", " rows");
}

std::span<const int64_t> Table::RowsOf(std::span<const int64_t> firsts) {
  if (window_.shape().length == 1) return firsts;
  slots_.resize(firsts.size() * window_.shape().length);
  window_.Expand(firsts, slots_);
  return slots_;
}

std::span<const int64_t> Table::Sample(std::optional<double> beta, const Block& notes) {
  firsts_.resize(notes.rows());
  sampler_->Draw({firsts_, notes.values<double>(Batch::kProbabilities),
                  notes.values<float>(Batch::kWeights), beta});
  std::ranges::transform(firsts_, notes.values<int64_t>(Batch::kIds).begin(),
                         [&](int64_t slot) { return ring_.IdAt(slot); });
  counts_.windows_sampled += notes.rows();
  ++counts_.batches;
  Recount();
  return assembler_.Assemble(store_, RowsOf(firsts_), notes);
}

void Table::Settle(std::span<const int64_t> ids, bool delivered) {
  firsts_.resize(ids.size());
  std::ranges::transform(ids, firsts_.begin(), [&](int64_t id) { return ring_.SlotOf(id); });
  if (delivered) {
    queue_->Consume(firsts_);
    for (const int64_t slot : RowsOf(firsts_)) {
      if (slot != window_.padding()) Release(slot, counts_.delivered);
    }
  } else {
    queue_->PutBack(firsts_);
    counts_.windows_sampled -= std::ssize(ids);
  }
  Recount();
}

absl::StatusOr<std::span<const int64_t>> Table::SlotsOf(std::span<const int64_t> ids) {
  slots_.clear();
  for (const int64_t id : ids) {
    if (!ring_.Contains(id)) return Invalid("ids: row ", id, " is not in the buffer");
    slots_.push_back(ring_.SlotOf(id));
  }
  return std::span<const int64_t>(slots_);
}

absl::Status Table::UpdatePriorities(std::span<const int64_t> ids,
                                     std::span<const double> priorities) {
  RETURN_IF_ERROR(CheckPriorityCount(std::ssize(priorities), std::ssize(ids)));
  RETURN_IF_ERROR(CheckPriorities(priorities));
  slots_.resize(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < 0 || ids[i] >= ring_.head())
      return Invalid("ids: no row ever had the id ", ids[i]);
    slots_[i] = ring_.Contains(ids[i]) ? ring_.SlotOf(ids[i]) : kNoRow;
  }
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (slots_[i] == kNoRow) {
      ++counts_.stale_updates;
    } else {
      prioritized_->SetPriority(slots_[i], ForRow(priorities, i));
    }
  }
  return absl::OkStatus();
}

void Table::Release(int64_t slot, int64_t& loss) {
  Hold& hold = holds_[slot];
  if (--hold.count > 0) return;
  ++(hold.covered != 0 ? counts_.delivered : loss);
  Erase(slot);
}

void Table::Erase(int64_t slot) {
  if (!store_.layout().pools.empty()) {
    newest_freed_ = std::max(newest_freed_, ring_.IdAt(slot));
    store_.ReleaseFrames(slot);
  }
  ring_.Release(slot);
}

void Table::Recount() {
  counts_.size = ring_.size();
  counts_.windows_ready = sampler_->size();
}

}  // namespace rollpack
