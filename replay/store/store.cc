#include "replay/store/store.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "replay/gather/copy.h"
#include "rollpack/replay/host_device.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Returns how many frames a pool holds. By default that is enough for a full store in which no
// frame is shared. If rows may be evicted early, the pool is capped at 1 GiB or at about 17/16
// frames a row, whichever is larger.
double FrameCapacity(const StoreOptions& options, const RowLayout& layout,
                     const RowLayout::Pool& pool) {
  const auto rows = static_cast<double>(options.capacity);
  const auto per_row = static_cast<double>(pool.frames_per_row);
  if (!options.may_evict_early) return rows * per_row;
  const double in_a_gibibyte = 0x1p30 / static_cast<double>(layout.fields[pool.field].frame_bytes);
  return std::min(rows * per_row, std::max(rows * 17 / 16 + 2 * per_row, in_a_gibibyte));
}

Frames::Format FormatOf(const RowLayout& layout, const RowLayout::Pool& pool) {
  return {layout.fields[pool.field].frame_bytes, layout.fields[pool.field].codec};
}

}  // namespace

Store::Store(RowLayout layout, int64_t capacity)
    : layout_(std::move(layout)),
      padding_slot_(capacity),
      guard_(std::make_unique<RowGuard>(capacity)) {
  for (size_t i = 0; i < layout_.fields.size(); ++i) {
    const RowLayout::StoredField& stored = layout_.fields[i];
    if (!stored.pool) inline_fields_.push_back({i, stored.offset, stored.frame_bytes});
  }
}

absl::Status Store::CheckFits(const StoreOptions& options) {
  // Allows for a row's entries in the ring, the window tracker and the sampler.
  constexpr double kIndexBytes = 32;
  // Packed frames take memory only as they arrive, and are expected to shrink this much.
  constexpr double kPackingRatio = 8;
  for (const Field& field : options.spec.fields()) RETURN_IF_ERROR(FrameCodec::Check(field));
  const RowLayout layout(options.spec);
  const auto rows = static_cast<double>(options.capacity);
  double bytes = rows * static_cast<double>(layout.row_bytes);
  double max_frames = 0;
  for (const RowLayout::Pool& pool : layout.pools) {
    const double frames = FrameCapacity(options, layout, pool);
    const Frames::Format format = FormatOf(layout, pool);
    bytes += frames * static_cast<double>(format.frame_bytes) /
             (format.codec != nullptr ? kPackingRatio : 1);
    max_frames = std::max(max_frames, frames * static_cast<double>(format.max_blocks));
  }
  RETURN_IF_ERROR(About(absl::StrCat("capacity ", options.capacity),
                        options.memory.CheckFits(bytes, rows * kIndexBytes)));
  constexpr int64_t kMax = std::numeric_limits<int32_t>::max() - 1;
  if (options.capacity > kMax || max_frames > 2.0 * kMax) {
    return Invalid("capacity ", options.capacity, ": a buffer holds at most ", kMax,
                   " rows, and twice as many frames, or blocks of packed frames");
  }
  return absl::OkStatus();
}

absl::StatusOr<Store> Store::Create(const StoreOptions& options) {
  RETURN_IF_ERROR(CheckFits(options));
  Store store(RowLayout(options.spec), options.capacity);
  const RowLayout& layout = store.layout_;
  const auto blocks_of = [&](const RowLayout::Pool& pool) {
    return static_cast<int64_t>(FrameCapacity(options, layout, pool)) *
           FormatOf(layout, pool).max_blocks;
  };
  constexpr int64_t kPage = 4096;
  std::vector<int64_t> ends = {RoundUp((options.capacity + 1) * layout.row_bytes, kPage)};
  for (const RowLayout::Pool& pool : layout.pools) {
    const int64_t bytes = (blocks_of(pool) + 1) * FormatOf(layout, pool).block_bytes;
    ends.push_back(ends.back() + RoundUp(bytes, kPage));
  }

  store.is_pinned_ = options.memory.is_pinned();
  store.allocated_bytes_ = ends.back();
  ASSIGN_OR_RETURN(store.memory_, options.memory.Allocate(ends.back()));
  for (const RowLayout::Pool& pool : layout.pools) {
    store.pools_.emplace_back(FormatOf(layout, pool),
                              store.memory_.get() + ends[store.pools_.size()], blocks_of(pool));
  }
  return store;
}

int64_t Store::bytes_in_use(int64_t rows) const {
  int64_t bytes = rows * layout_.row_bytes;
  for (const Frames& pool : pools_) bytes += pool.blocks().size() * pool.blocks().frame_bytes();
  return bytes;
}

bool Store::PoolsHaveRoom() const {
  for (size_t i = 0; i < pools_.size(); ++i) {
    if (!pools_[i].HasRoom(layout_.pools[i].frames_per_row)) return false;
  }
  return true;
}

bool Store::MayRunOut(size_t pool, int64_t frames) const {
  return !pools_[pool].HasRoom(frames) &&
         pools_[pool].capacity() < padding_slot_ * layout_.pools[pool].frames_per_row;
}

bool Store::PoolsMayFill(int64_t rows) const {
  for (size_t i = 0; i < pools_.size(); ++i) {
    if (MayRunOut(i, rows * layout_.pools[i].frames_per_row)) return true;
  }
  return false;
}

bool Store::HasRoomToRewrite(std::span<const Column> columns, int64_t rows) const {
  std::vector<int64_t> frames(pools_.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    const RowLayout::StoredField& stored = layout_.fields[i];
    if (!stored.pool || columns[i].data == nullptr) continue;
    frames[*stored.pool] += rows * stored.frames;
    if (MayRunOut(*stored.pool, frames[*stored.pool])) return false;
  }
  return true;
}

Frames::Index Store::AddFrame(Frames& frames, const std::byte* value) {
  const Frames::Index index = frames.Add(value);
  MarkDirty(frames.blocks().data(index), frames.blocks().frame_bytes());
  return index;
}

void Store::Rewrite(int64_t slot, size_t field, const std::byte* value) {
  const RowLayout::StoredField& stored = layout_.fields[field];
  std::byte* const row = Row(slot);
  if (dirty_ranges_) MarkRowsDirty(slot, 1);
  if (!stored.pool) {
    std::memcpy(row + stored.offset, value, stored.frame_bytes);
    return;
  }
  // Other rows may share a frame, so a changed frame is stored anew.
  Frames& frames = pools_[*stored.pool];
  for (int64_t k = 0; k < stored.frames; ++k, value += stored.frame_bytes) {
    if (frames.Equals(stored.FrameOf(row, k), value)) continue;
    if (dirty_ranges_) dirty_ranges_->NoteFreeFrames();
    frames.Release(stored.FrameOf(row, k));
    stored.SetFrame(row, k, AddFrame(frames, value));
  }
}

void Store::MarkRowsDirty(int64_t slot, int64_t count) {
  MarkDirty(Row(slot), count * layout_.row_bytes);
  dirty_ranges_->AddSlots(slot, count);
}

void Store::Write(int64_t slot, std::span<const Column> columns, int64_t row, int64_t count) {
  constexpr int64_t kBytesAhead = 2048;
  const int64_t row_bytes = layout_.row_bytes;
  for (int64_t at = 0; at < std::min(count * row_bytes, 2 * kBytesAhead); at += 64) {
    __builtin_prefetch(Row(slot) + kBytesAhead + at, /*for writing*/ 1);
  }
  guard_->AwaitHostReads(slot, count);
  if (dirty_ranges_) MarkRowsDirty(slot, count);
  for (const InlineField& field : inline_fields_) {
    const Column column = columns[field.field];
    std::byte* const to = Row(slot) + field.offset;
    WithCopier(field.bytes, [&](auto copy) {
      for (int64_t i = 0; i < count; ++i) copy(to + i * row_bytes, column[row + i]);
    });
  }
}

void Store::WriteFrames(int64_t slot, std::span<const Column> columns, int64_t row,
                        std::span<const int64_t> predecessor_slots) {
  for (size_t pool = 0; pool < pools_.size(); ++pool)
    WriteToPool(pool, Row(slot), columns, row, predecessor_slots);
}

void Store::WriteToPool(size_t pool, std::byte* to, std::span<const Column> columns, int64_t row,
                        std::span<const int64_t> predecessor_slots) {
  Frames& frames = pools_[pool];
  const auto& [field, next_field, frames_per_row] = layout_.pools[pool];
  const RowLayout::StoredField& stored = layout_.fields[field];
  const RowLayout::StoredField& next = layout_.fields[next_field.value_or(field)];
  // Writes frame `k` of a field. `same` is the index of a stored frame that is known to equal
  // `value`, or 0 if none is known.
  const auto put = [&](const RowLayout::StoredField& at, int64_t k, const std::byte* value,
                       FramePool::Index same) {
    // An episode's first stack usually repeats one frame.
    if (same == 0 && k > 0 && frames.Equals(at.FrameOf(to, k - 1), value)) {
      same = at.FrameOf(to, k - 1);
    }
    at.SetFrame(to, k, same == 0 ? AddFrame(frames, value) : frames.Hold(same));
  };
  const auto if_equal = [&](FramePool::Index candidate, const std::byte* value) {
    return frames.Equals(candidate, value) ? candidate : 0;
  };

  // Look for each frame in the stream's previous row. `X` usually equals that row's `next_X` or, if
  // there is no `next_X`, that row's stack shifted by one frame.
  const int64_t shift = next_field ? 0 : 1;
  for (int64_t k = 0; k < stored.frames; ++k) {
    const std::byte* const value = columns[field][row] + k * stored.frame_bytes;
    FramePool::Index same = 0;
    for (size_t i = 0; i < predecessor_slots.size() && same == 0 && k + shift < stored.frames;
         ++i) {
      same = if_equal(next.FrameOf(Row(predecessor_slots[i]), k + shift), value);
    }
    put(stored, k, value, same);
  }
  for (int64_t k = 0; next_field && k < stored.frames; ++k) {
    const std::byte* const value = columns[*next_field][row] + k * stored.frame_bytes;
    put(next, k, value, k + 1 < stored.frames ? if_equal(stored.FrameOf(to, k + 1), value) : 0);
  }
}

template <typename Visit>
void Store::ForEachFrame(int64_t slot, Visit visit) {
  for (const RowLayout::StoredField& stored : layout_.fields) {
    for (int64_t k = 0; stored.pool && k < stored.frames; ++k) {
      visit(pools_[*stored.pool], stored.FrameOf(Row(slot), k));
    }
  }
}

void Store::ReleaseToPools(int64_t slot) {
  guard_->AwaitHostReads(slot, 1);
  guard_->NoteFramesFreed(slot);
  if (dirty_ranges_ && dirty_ranges_->HasSlot(slot)) dirty_ranges_->NoteFreeFrames();
  ForEachFrame(slot, [](Frames& pool, Frames::Index frame) { pool.Release(frame); });
}

void Store::Save(const Ring& ring, ArchiveWriter& out) const {
  for (const Frames& pool : pools_) pool.Save(out);
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (ring.IdAt(slot) != kNoRow) out.Bytes(Row(slot), layout_.row_bytes);
  }
}

void Store::Load(const Ring& ring, ArchiveReader& in) {
  for (Frames& pool : pools_) {
    pool.Load(in);
    MarkDirty(pool.blocks().data(1), pool.blocks().extent() * pool.blocks().frame_bytes());
    if (dirty_ranges_) dirty_ranges_->NoteFreeFrames();
  }
  for (int64_t slot = 0; slot < ring.capacity() && in.ok(); ++slot) {
    if (ring.IdAt(slot) == kNoRow) continue;
    in.Bytes(Row(slot), layout_.row_bytes);
    if (dirty_ranges_) MarkRowsDirty(slot, 1);
    ForEachFrame(slot, [&](Frames& pool, Frames::Index frame) { pool.HoldLoaded(frame, in); });
  }
  for (Frames& pool : pools_) pool.FinishLoad();
}

}  // namespace rollpack
