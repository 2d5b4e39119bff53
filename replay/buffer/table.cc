#include "replay/buffer/table.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <variant>

#include "replay/device/pages.h"
#include "rollpack/batch.h"
#include "rollpack/replay/sampler_traits.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr int64_t kManyRows = 4096;
constexpr int64_t kChunkRows = 16;  // Few enough rows to stay in the cache from field to field.

// Reads a list that has an entry for each row, or one entry for all rows.
template <typename T>
T ForRow(std::span<const T> values, int64_t row) {
  return values[values.size() > 1 ? row : 0];
}

}  // namespace

absl::Status Table::CheckFits(const ReplayOptions& options) {
  return Store::CheckFits({options.spec, options.capacity, *StoreMemory::For(options),
                           EvictionPolicy::For(options).may_evict_early});
}

absl::StatusOr<std::unique_ptr<Table>> Table::Create(const ReplayOptions& options) {
  if (options.spec.size() == 0) return Invalid("a buffer needs at least one field");
  const EvictionPolicy eviction = EvictionPolicy::For(options);
  ASSIGN_OR_RETURN(std::unique_ptr<WindowAssembler> assembler, WindowAssembler::Create(options));
  ASSIGN_OR_RETURN(Store store,
                   Store::Create({options.spec, options.capacity, *StoreMemory::For(options),
                                  eviction.may_evict_early}));
  return std::unique_ptr<Table>(
      new Table(options, eviction, std::move(assembler), std::move(store)));
}

Table::Table(const ReplayOptions& options, const EvictionPolicy& eviction,
             std::unique_ptr<WindowAssembler> assembler, Store store)
    : options_(options),
      is_queue_(DeliversOnce(options.sampler)),
      assembler_(std::move(assembler)),
      ring_(options.capacity, eviction.order),
      store_(std::move(store)),
      windows_(ring_, WindowShape::Of(options)),
      coverage_(windows_, windows_.shape().has_time_axis && !is_queue_),
      episodes_(ring_, /*is_on=*/eviction.order == Ring::Order::kOldestFirst),
      sampler_(Sampler::Create(options, ring_)),
      has_priorities_(sampler_->has_priorities()),
      rows_stand_alone_(std::holds_alternative<std::monostate>(options.window) &&
                        store_.layout().pools.empty()),
      is_inner_row_(has_priorities_ && windows_.shape().stride > 1 ? options.capacity : 0),
      eviction_(eviction.create({ring_, store_, windows_, coverage_, *sampler_, counts_},
                                rows_stand_alone_)) {}

ReplayStats Table::stats() const {
  ReplayStats stats = counts_;
  stats.bytes = store_.bytes_in_use(ring_.size());
  stats.next_id = ring_.head();
  stats.undrawable = eviction_->CountUndrawable().value_or(
      ring_.size() - (coverage_.is_on() ? coverage_.rows() : sampler_->size()));
  return stats;
}

absl::Status Table::CheckAdd(int64_t rows, int64_t streams, int64_t priorities) const {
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
  RETURN_IF_ERROR(eviction_->CheckAdd(rows));
  return priorities == 0 ? absl::OkStatus() : CheckPriorityCount(priorities, rows);
}

absl::Status Table::CheckPriorityCount(int64_t priorities, int64_t rows) const {
  if (!has_priorities_) return Invalid("priorities: the sampler is not Prioritized");
  if (priorities == 1 || priorities == rows) return absl::OkStatus();
  return Invalid("priorities: got ", priorities, " for ", rows, " rows");
}

absl::StatusOr<StoredColumns> Table::Prepare(const Rows& rows) const {
  if (rows.columns.size() != spec().size()) {
    return Invalid("got ", rows.columns.size(), " columns for ", spec().size(), " fields");
  }
  for (size_t i = 0; i < spec().size() && rows.count > 0; ++i) {
    if (rows.columns[i].data == nullptr) return FieldError(spec()[i].name, "is missing");
  }
  RETURN_IF_ERROR(CheckAdd(rows.count, std::ssize(rows.streams), std::ssize(rows.priorities)));
  if (!rows.priorities.empty()) RETURN_IF_ERROR(sampler_->CheckPriorities(rows.priorities));
  RETURN_IF_ERROR(assembler_->CheckFlagValues(rows));
  return CatchOutOfMemory("these rows",
                          [&] { return StoredColumns::Encode(spec(), store_.layout(), rows); });
}

Eviction::Room Table::MakeRoom(int64_t rows, int64_t wanted) {
  const Eviction::Room room = eviction_->MakeRoom(rows, wanted);
  UpdateSizes();
  return room;
}

std::optional<RowGuard::DeviceRead> Table::DeviceReadInTheWay(int64_t rows) {
  if (rows == 0 || !store_.guard().has_device_reads()) return std::nullopt;
  // If a frame pool runs out, there is no telling which rows will be evicted.
  if (store_.PoolsMayFill(rows) || eviction_->claims_anywhere())
    return store_.guard().LastDeviceRead();
  return store_.guard().DeviceReadOf(ring_.head_slot(), ring_.SlotsPassedBy(rows));
}

void Table::Add(const Rows& rows, const StoredColumns& stored, std::span<int64_t> ids) {
  windows_.ForgetEmptyStreams();
  episodes_.Prepare(rows);
  // Many new streams take much memory. Running out of it must come before the first change.
  if (rows.count > kManyRows && !rows_stand_alone_) windows_.Reserve(rows.streams);
  for (int64_t first = 0; first < rows.count; first += kChunkRows) {
    AddChunk(rows, stored, first, std::min(first + kChunkRows, rows.count), ids);
  }
  counts_.added += rows.count;
  UpdateSizes();
}

void Table::AddChunk(const Rows& rows, const StoredColumns& stored, int64_t first, int64_t end,
                     std::span<int64_t> ids) {
  // The streams are looked up first, so that their cache misses overlap.
  std::array<WindowTracker::Stream*, kChunkRows> streams;
  for (int64_t row = first; row < end && !rows_stand_alone_; ++row) {
    streams[row - first] = &windows_.Open(rows.streams.empty() ? 0 : ForRow(rows.streams, row));
  }
  for (int64_t row = first; row < end;) {
    const auto [id, count] = eviction_->Claim(end - row);
    if (count == 0) {
      if (!ids.empty()) ids[row] = id;
      ++row;
      continue;
    }
    const int64_t slot = ring_.SlotOf(id);
    store_.Write(slot, stored.columns(), row, count);
    episodes_.Write(slot, rows, row, count);
    if (!ids.empty()) std::iota(&ids[row], &ids[row] + count, id);
    for (int64_t i = 0; i < count && has_priorities_; ++i) {
      sampler_->SetPriority(slot + i, rows.priorities.empty()
                                          ? std::nullopt
                                          : std::optional(ForRow(rows.priorities, row + i)));
    }
    if (rows_stand_alone_) {
      sampler_->Insert(slot, count);
      counts_.windows_completed += count;
    } else {
      for (int64_t i = 0; i < count; ++i) {
        AppendToStream(rows, stored, row + i, id + i, *streams[row + i - first]);
      }
    }
    row += count;
  }
}

void Table::AppendToStream(const Rows& rows, const StoredColumns& stored, int64_t row, int64_t id,
                           WindowTracker::Stream& stream) {
  if (!store_.layout().pools.empty()) WriteFrames(rows, stored, row, id, stream.last);
  if (!is_inner_row_.empty()) NoteInnerRow(stream, ring_.SlotOf(id), !rows.priorities.empty());
  const bool ends_windows =
      windows_.shape().ends_with_episode && assembler_->EndsEpisode(rows.columns, row);
  windows_.Append(
      stream, id, ends_windows, [&](std::span<const int64_t> window) { CompleteWindow(window); },
      [&](std::span<const int64_t> passed) { eviction_->OnStreamPassed(passed); });
}

// Callers often give every row of a window a priority. That is counted as ignored only where it
// asks for more than the window gets.
void Table::NoteInnerRow(const WindowTracker::Stream& stream, int64_t slot, bool has_own_priority) {
  const int64_t start = windows_.StartOfOpenWindow(stream);
  is_inner_row_[slot] = start != kNoRow || stream.gap > 0;
  if (has_own_priority && ring_.Contains(start) &&
      sampler_->HasHigherPriority(slot, ring_.SlotOf(start))) {
    ++counts_.ignored_priorities;
  }
}

void Table::CompleteWindow(std::span<const int64_t> ids) {
  const int64_t first_slot = ring_.SlotOf(ids.front());
  sampler_->Insert(first_slot, 1);
  if (coverage_.is_on()) coverage_.Add(first_slot);
  eviction_->OnWindowComplete(ids);
  ++counts_.windows_completed;
  evicted_at_last_window_ = counts_.evicted;
}

void Table::RecountCoverage() {
  if (!coverage_.is_on()) return;
  coverage_.Clear();
  for (int64_t slot = 0; slot < ring_.capacity(); ++slot) {
    if (sampler_->Contains(slot)) coverage_.Add(slot);
  }
}

void Table::WriteFrames(const Rows& rows, const StoredColumns& stored, int64_t row, int64_t id,
                        int64_t previous_id) {
  // If the add names no streams, a row may continue either the row before it or the row that had
  // its position in the previous add.
  std::array<int64_t, 2> earlier{};
  size_t known = 0;
  for (const int64_t other : {rows.streams.empty() ? id - rows.count : kNoRow, previous_id}) {
    if (ring_.Contains(other)) earlier[known++] = ring_.SlotOf(other);
  }
  store_.WriteFrames(ring_.SlotOf(id), stored.columns(), row, {earlier.data(), known});
}

void Table::TruncateStream(int64_t stream) {
  EndWindows(stream);
  CloseStream(stream);
}

void Table::EndWindows(int64_t stream) {
  if (!windows_.shape().ends_with_episode) return;
  windows_.EndWindows(
      stream, [&](std::span<const int64_t> window) { CompleteWindow(window); },
      [&](std::span<const int64_t> passed) { eviction_->OnStreamPassed(passed); });
}

void Table::CloseStream(int64_t stream) {
  episodes_.Cut(stream, ring_.head());
  eviction_->OnStreamClosed(windows_.Close(stream));
  UpdateSizes();
}

absl::Status Table::CheckSample(int64_t windows) const {
  RETURN_IF_ERROR(eviction_->CheckSample(windows));
  // The system may grant more memory than it has, and then kill the process that uses it. Besides
  // the batch, each row of a window needs a few entries in lists of slots.
  constexpr double kListBytes = 24;
  constexpr double kAlwaysFits = 1 << 28;
  const double bytes =
      static_cast<double>(windows) * (static_cast<double>(gather_plan().batch.row_bytes()) +
                                      kListBytes * static_cast<double>(windows_.shape().length));
  if (bytes <= kAlwaysFits) return absl::OkStatus();
  return About(absl::StrCat("a batch of ", windows), CheckMemoryHolds(bytes));
}

absl::StatusOr<std::span<const int64_t>> Table::Sample(std::optional<double> beta,
                                                       const Block& computed) {
  const int64_t in_delivery = sampler_->in_delivery();
  auto lists = CatchOutOfMemory("this batch", [&]() -> absl::StatusOr<std::span<const int64_t>> {
    slots_.resize(computed.rows());
    const Sampler::Draws draws = {slots_, computed.values<double>(Batch::kProbabilities),
                                  computed.values<float>(Batch::kWeights), beta};
    const size_t redrawn = redraws_.Take(ring_, *sampler_, draws);
    if (redrawn < slots_.size()) sampler_->Draw(draws.From(redrawn));
    std::ranges::transform(slots_, computed.values<int64_t>(Batch::kIds).begin(),
                           [&](int64_t slot) { return ring_.IdAt(slot); });
    return assembler_->Assemble({slots_, store_, windows_, sampler_->random()}, computed);
  });
  if (lists.ok()) {
    counts_.windows_sampled += computed.rows();
    ++counts_.batches;
  } else if (sampler_->in_delivery() > in_delivery) {
    sampler_->FinishDelivery(slots_, /*delivered=*/false);
  }
  UpdateSizes();
  return lists;
}

void Table::TakeBack(const Batch& batch) {
  if (!sampler_->owes_unused_draws()) return;
  redraws_.PushFront(batch);
  counts_.windows_sampled -= std::ssize(batch.ids());
}

void Table::Diverge(uint64_t copy_number) {
  sampler_->random().Diverge(copy_number);
  redraws_.Clear();
}

void Table::CancelDeliveries() {
  counts_.windows_sampled -= sampler_->in_delivery();
  sampler_->CancelDeliveries();
  UpdateSizes();
}

void Table::FinishDelivery(std::span<const int64_t> ids, bool delivered) {
  slots_.resize(ids.size());
  std::ranges::transform(ids, slots_.begin(), [&](int64_t id) { return ring_.SlotOf(id); });
  sampler_->FinishDelivery(slots_, delivered);
  if (delivered) {
    eviction_->OnDelivered(slots_);
  } else {
    counts_.windows_sampled -= std::ssize(ids);
  }
  UpdateSizes();
}

absl::StatusOr<std::span<const int64_t>> Table::SlotsOf(std::span<const int64_t> ids) {
  slots_.clear();
  for (const int64_t id : ids) {
    if (!ring_.Contains(id)) return Invalid("ids: row ", id, " is not in the buffer");
    slots_.push_back(ring_.SlotOf(id));
  }
  return std::span<const int64_t>(slots_);
}

void Table::UpdateSizes() {
  counts_.size = ring_.size();
  counts_.windows_ready = sampler_->size();
}

}  // namespace rollpack
