#include "replay/table.h"

#include <algorithm>
#include <utility>

#include "schema/status.h"

namespace rollpack {
namespace {

constexpr int64_t kMaxCapacity = (int64_t{1} << 31) - 1;

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> Table::Create(const ReplayOptions& options) {
  if (options.capacity < 1 || options.capacity > kMaxCapacity) {
    return Invalid("capacity: got ", options.capacity, ", expected 1 to ", kMaxCapacity, " rows");
  }
  std::vector<Field> fields = options.spec.fields();
  int64_t length = 1;
  if (const auto* rollout = std::get_if<Rollout>(&options.window)) {
    length = rollout->length;
    if (length < 1 || length > options.capacity) {
      return Invalid("window length: got ", length, ", expected 1 to the capacity, ",
                     options.capacity);
    }
    for (Field& field : fields) field.shape.insert(field.shape.begin(), length);
  }
  ASSIGN_OR_RETURN(Spec batch_spec, Spec::Create(std::move(fields)));
  ASSIGN_OR_RETURN(Store store,
                   Store::Create(options.spec, options.capacity,
                                 std::holds_alternative<Fifo>(options.sampler), *options.device));
  return std::unique_ptr<Table>(
      new Table(options, length, std::move(batch_spec), std::move(store)));
}

Table::Table(const ReplayOptions& options, int64_t length, Spec batch_spec, Store store)
    : spec_(options.spec),
      batch_spec_(std::move(batch_spec)),
      is_queue_(std::holds_alternative<Fifo>(options.sampler)),
      ring_(options.capacity),
      store_(std::move(store)),
      window_(ring_, length),
      sampler_(Sampler::Create(options.sampler, ring_, options.seed)) {}

absl::Status Table::CheckRows(const Rows& rows) const {
  if (rows.count < 0) return Invalid("got ", rows.count, " rows");
  if (rows.columns.size() != spec_.size()) {
    return Invalid("got ", rows.columns.size(), " columns for ", spec_.size(), " fields");
  }
  for (size_t i = 0; i < spec_.size() && rows.count > 0; ++i) {
    if (rows.columns[i].data == nullptr) return FieldError(spec_[i].name, "is missing");
  }
  if (rows.streams.size() > 1 && std::ssize(rows.streams) != rows.count) {
    return Invalid("streams: got ", rows.streams.size(), " for ", rows.count, " rows");
  }
  if (rows.streams.empty() && rows.count > 1 && window_.length() > 1) {
    return Invalid("streams: a window needs to know which environment each row comes from");
  }
  if (is_queue_ && rows.count > ring_.capacity()) {
    return Invalid("cannot add ", rows.count, " rows to a queue of capacity ", ring_.capacity());
  }
  return absl::OkStatus();
}

absl::Status Table::CheckSample(int64_t count) const {
  if (count < 1) return Invalid("a batch needs a size of 1 or more, got ", count);
  if (is_queue_ && count > ring_.capacity() / window_.length()) {
    return Invalid("a queue of capacity ", ring_.capacity(), " can never fill a batch of ", count,
                   window_.length() > 1 ? absl::StrCat(" x ", window_.length()) : "", " rows");
  }
  return absl::OkStatus();
}

Table::Room Table::MakeRoom(int64_t rows, int64_t wanted) {
  if (!is_queue_ || ring_.room() >= rows) return Room::kNow;
  if (CanSample(std::max<int64_t>(wanted, 1))) return Room::kAfterSample;
  if (ring_.room() + window_.waiting_rows() < rows) return Room::kNever;
  while (ring_.room() < rows) counts_.stalled += DropWaitingRows(window_.StalestStream());
  return Room::kNow;
}

void Table::Add(const Rows& rows, std::span<int64_t> ids) {
  for (int64_t row = 0; row < rows.count; ++row) {
    while (ring_.room() == 0 || !store_.HasRoom()) {
      sampler_->Withdraw(ring_.oldest());
      Erase(ring_.oldest());
      ++counts_.evicted;
    }
    const int64_t stream =
        rows.streams.empty() ? 0 : rows.streams[rows.streams.size() > 1 ? row : 0];
    const int64_t previous = window_.Last(stream);
    const int64_t id = ring_.Claim();
    store_.Write(ring_.SlotOf(id), rows.columns, row,
                 previous == kNoRow ? kNoRow : ring_.SlotOf(previous));
    if (const int64_t first = window_.Append(stream, id); first != kNoRow) {
      sampler_->Offer(first);
      ++counts_.windows_completed;
    }
    if (!ids.empty()) ids[row] = id;
  }
  counts_.added += rows.count;
}

void Table::CloseStream(int64_t stream) {
  if (is_queue_) {
    counts_.unfinished += DropWaitingRows(stream);
  } else {
    window_.Close(stream);  // Its rows stay until they are evicted in their turn.
  }
}

void Table::Sample(std::span<int64_t> ids, const Block& to) {
  sampler_->Draw(ids);
  const size_t length = window_.length();
  row_ids_.resize(ids.size() * length);
  for (size_t i = 0; i < ids.size(); ++i) {
    window_.Expand(ids[i], std::span(row_ids_).subspan(i * length, length));
  }
  slots_.resize(row_ids_.size());
  std::ranges::transform(row_ids_, slots_.begin(), [&](int64_t id) { return ring_.SlotOf(id); });
  store_.Gather(slots_, to);
  ++counts_.batches;
  if (!is_queue_) return;
  for (const int64_t id : row_ids_) Erase(id);
  counts_.delivered += std::ssize(row_ids_);
}

ReplayStats Table::stats() const {
  ReplayStats stats = counts_;
  stats.size = ring_.size();
  stats.windows_ready = ready();
  stats.bytes = store_.bytes_in_use(ring_.size());
  return stats;
}

void Table::Erase(int64_t id) {
  store_.Erase(ring_.SlotOf(id));
  ring_.Release(id);
}

int64_t Table::DropWaitingRows(int64_t stream) {
  const std::vector<int64_t> ids = window_.Close(stream);
  for (const int64_t id : ids) Erase(id);
  return std::ssize(ids);
}

}  // namespace rollpack
