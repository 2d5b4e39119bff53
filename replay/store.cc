#include "replay/store.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "replay/copy.h"
#include "replay/host_device.h"
#include "replay/pages.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// A queue must never lose a row, so its pools hold a full store even if nothing is shared. So do
// pools of up to 1 GiB. Larger ones hold a sixteenth more than one frame a row.
double FrameCapacity(const ReplayOptions& options, const Layout& layout, const Layout::Pool& pool) {
  const auto rows = static_cast<double>(options.capacity);
  const auto per_row = static_cast<double>(pool.frames_per_row);
  if (std::holds_alternative<Fifo>(options.sampler)) return rows * per_row;
  const double in_a_gibibyte = 0x1p30 / static_cast<double>(layout.places[pool.field].frame_bytes);
  return std::min(rows * per_row, std::max(rows * 17 / 16 + 2 * per_row, in_a_gibibyte));
}

}  // namespace

Store::Store(Layout layout) : layout_(std::move(layout)) {
  for (size_t i = 0; i < layout_.places.size(); ++i) {
    const Layout::Place& place = layout_.places[i];
    if (!place.pool) inline_.push_back({i, place.offset, place.frame_bytes});
  }
}

absl::Status Store::CheckFits(const ReplayOptions& options) {
  constexpr int64_t kBookkeeping = 32;  // A row's entries in the ring, the window and the sampler.
  const Layout layout(options.spec);
  double bytes =
      static_cast<double>(options.capacity) * static_cast<double>(layout.row_bytes + kBookkeeping);
  double most_frames = 0;
  for (const Layout::Pool& pool : layout.pools) {
    const double frames = FrameCapacity(options, layout, pool);
    bytes += frames * static_cast<double>(layout.places[pool.field].frame_bytes);
    most_frames = std::max(most_frames, frames);
  }
  RETURN_IF_ERROR(About(absl::StrCat("capacity ", options.capacity), CheckMemoryHolds(bytes)));
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max() - 1;
  if (options.capacity > kMost || most_frames > 2.0 * kMost) {
    return Invalid("capacity ", options.capacity, ": a buffer holds at most ", kMost,
                   " rows, and twice as many frames");
  }
  return absl::OkStatus();
}

absl::StatusOr<Store> Store::Create(const ReplayOptions& options) {
  RETURN_IF_ERROR(CheckFits(options));
  Store store{Layout(options.spec)};
  const Layout& layout = store.layout_;
  const auto frames_of = [&](const Layout::Pool& pool) {
    return static_cast<int64_t>(FrameCapacity(options, layout, pool));
  };
  constexpr int64_t kPage = 4096;
  std::vector<int64_t> ends = {RoundUp((options.capacity + 1) * layout.row_bytes, kPage)};
  for (const Layout::Pool& pool : layout.pools) {
    const int64_t bytes = (frames_of(pool) + 1) * layout.places[pool.field].frame_bytes;
    ends.push_back(ends.back() + RoundUp(bytes, kPage));
  }
  store.padding_ = options.capacity;
  store.allocated_bytes_ = ends.back();
  ASSIGN_OR_RETURN(store.memory_, options.device->AllocateHost(ends.back()));
  for (const Layout::Pool& pool : layout.pools) {
    store.pools_.emplace_back(store.memory_.get() + ends[store.pools_.size()],
                              layout.places[pool.field].frame_bytes, frames_of(pool));
  }
  return store;
}

int64_t Store::bytes_in_use(int64_t rows) const {
  int64_t bytes = rows * layout_.row_bytes;
  for (const FramePool& pool : pools_) bytes += pool.size() * pool.frame_bytes();
  return bytes;
}

bool Store::PoolsHaveRoom() const {
  for (size_t i = 0; i < pools_.size(); ++i) {
    if (pools_[i].room() < layout_.pools[i].frames_per_row) return false;
  }
  return true;
}

void Store::Write(int64_t slot, std::span<const Column> columns, int64_t row, int64_t count) {
  constexpr int64_t kBytesAhead = 2048;
  const int64_t row_bytes = layout_.row_bytes;
  for (int64_t at = 0; at < std::min(count * row_bytes, 2 * kBytesAhead); at += 64) {
    __builtin_prefetch(Row(slot) + kBytesAhead + at, /*for writing*/ 1);
  }
  Changed(Row(slot), count * row_bytes);
  for (const Inline& field : inline_) {
    const Column column = columns[field.field];
    std::byte* const to = Row(slot) + field.offset;
    WithCopier(field.bytes, [&](auto copy) {
      for (int64_t i = 0; i < count; ++i) copy(to + i * row_bytes, column[row + i]);
    });
  }
}

void Store::WriteFrames(int64_t slot, std::span<const Column> columns, int64_t row,
                        std::span<const int64_t> earlier) {
  for (size_t pool = 0; pool < pools_.size(); ++pool)
    WriteToPool(pool, Row(slot), columns, row, earlier);
}

void Store::WriteToPool(size_t pool, std::byte* to, std::span<const Column> columns, int64_t row,
                        std::span<const int64_t> earlier) {
  FramePool& frames = pools_[pool];
  const auto& [field, next_field, frames_per_row] = layout_.pools[pool];
  const Layout::Place& place = layout_.places[field];
  const Layout::Place& next = layout_.places[next_field.value_or(field)];
  // Writes frame k of a field. `same` is a frame that is known to equal it, or 0.
  const auto put = [&](const Layout::Place& at, int64_t k, const std::byte* value,
                       FramePool::Index same) {
    // An episode's first stack usually repeats one frame.
    if (same == 0 && k > 0 && frames.Equals(at.FrameOf(to, k - 1), value)) {
      same = at.FrameOf(to, k - 1);
    }
    const FramePool::Index index = same == 0 ? frames.Add(value) : frames.Hold(same);
    if (same == 0) Changed(frames.data(index), frames.frame_bytes());
    at.SetFrame(to, k, index);
  };
  const auto if_equal = [&](FramePool::Index candidate, const std::byte* value) {
    return frames.Equals(candidate, value) ? candidate : 0;
  };

  // A row starts with its predecessor's successor, or else with its stack moved on by one frame.
  const int64_t shift = next_field ? 0 : 1;
  for (int64_t k = 0; k < place.frames; ++k) {
    const std::byte* const value = columns[field][row] + k * place.frame_bytes;
    FramePool::Index same = 0;
    for (size_t i = 0; i < earlier.size() && same == 0 && k + shift < place.frames; ++i) {
      same = if_equal(next.FrameOf(Row(earlier[i]), k + shift), value);
    }
    put(place, k, value, same);
  }
  for (int64_t k = 0; next_field && k < place.frames; ++k) {
    const std::byte* const value = columns[*next_field][row] + k * place.frame_bytes;
    put(next, k, value, k + 1 < place.frames ? if_equal(place.FrameOf(to, k + 1), value) : 0);
  }
}

template <typename Visit>
void Store::ForEachFrame(int64_t slot, Visit visit) {
  for (const Layout::Place& place : layout_.places) {
    for (int64_t k = 0; place.pool && k < place.frames; ++k) {
      visit(pools_[*place.pool], place.FrameOf(Row(slot), k));
    }
  }
}

void Store::ReleaseFrames(int64_t slot) {
  ForEachFrame(slot, [](FramePool& pool, FramePool::Index frame) { pool.Release(frame); });
}

void Store::Save(const Ring& ring, ArchiveWriter& out) const {
  for (const FramePool& pool : pools_) {
    out.Integer(pool.extent());
    out.Bytes(pool.data(1), pool.extent() * pool.frame_bytes());
  }
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (ring.IdAt(slot) != kNoRow) out.Bytes(Row(slot), layout_.row_bytes);
  }
}

void Store::Load(const Ring& ring, ArchiveReader& in) {
  for (FramePool& pool : pools_) {
    pool.SetExtent(in.Integer(0, pool.capacity()));
    in.Bytes(pool.data(1), pool.extent() * pool.frame_bytes());
    Changed(pool.data(1), pool.extent() * pool.frame_bytes());
  }
  for (int64_t slot = 0; slot < ring.capacity() && in.ok(); ++slot) {
    if (ring.IdAt(slot) == kNoRow) continue;
    in.Bytes(Row(slot), layout_.row_bytes);
    Changed(Row(slot), layout_.row_bytes);
    ForEachFrame(slot, [&](FramePool& pool, FramePool::Index frame) {
      if (in.Require(frame >= 1 && frame <= pool.extent())) pool.Hold(frame);
    });
  }
  for (FramePool& pool : pools_) pool.FreeUnheld();
}

}  // namespace rollpack
