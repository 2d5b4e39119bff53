#include "replay/gather/gatherer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "replay/gather/copy.h"
#include "rollpack/replay/host_device.h"

namespace rollpack {

// Some or all of the entries in one list of slots.
struct Gatherer::Selection {
  // How many rows ahead a row is prefetched. The frames that it names follow at half that.
  static constexpr int64_t kAhead = 16;

  int64_t size() const { return positions.empty() ? std::ssize(slots) : std::ssize(positions); }
  int64_t Position(int64_t i) const { return positions.empty() ? i : positions[i]; }
  int64_t Slot(int64_t i) const { return slots[Position(i)]; }

  // Calls `visit(i, row)` for a range of entries, while the next rows are on their way to the
  // cache.
  template <typename Visit>
  [[gnu::always_inline]] void ForEachRow(const Store& store, int64_t begin, int64_t end,
                                         Visit visit) const {
    // Local copies, as the compiler would otherwise load them again after every store.
    const std::byte* const rows = store.Row(0);
    const int64_t bytes = store.layout().row_bytes;
    for (int64_t i = begin; i < std::min(begin + kAhead, end); ++i) {
      Prefetch(rows + Slot(i) * bytes, bytes);
    }
    for (int64_t i = begin; i < end; ++i) {
      if (i + kAhead < end) Prefetch(rows + Slot(i + kAhead) * bytes, bytes);
      visit(i, rows + Slot(i) * bytes);
    }
  }

  std::span<const int64_t> slots;
  Positions positions;
};

namespace {

// Reads packed frames. Neighbouring fields and rows share most of theirs, and copying a frame that
// was just unpacked is faster than unpacking it again.
class PackedReader {
 public:
  void Read(const Store& store, const std::byte* row, const RowLayout::StoredField& field,
            std::byte* to) {
    for (int64_t k = 0; k < field.frames; ++k, to += field.frame_bytes) {
      const Frames::Index frame = field.FrameOf(row, k);
      const std::byte* const stored = store.Frame(field, frame);
      if (k + 1 < field.frames)
        Prefetch(store.Frame(field, field.FrameOf(row, k + 1)), field.frame_bytes);
      const auto* const known = std::ranges::find(recent_, stored, &Unpacked::stored);
      if (known != recent_.end()) {
        std::memcpy(to, known->values, field.frame_bytes);
      } else {
        store.FramesOf(field).Read(frame, to);
        recent_[unpacked_++ % recent_.size()] = {stored, to};
      }
    }
  }

 private:
  struct Unpacked {
    const std::byte* stored = nullptr;
    const std::byte* values = nullptr;
  };

  std::array<Unpacked, 8> recent_;
  size_t unpacked_ = 0;
};

// Writes one row's values of a field that is long, encoded or in a frame pool.
void ReadField(const Store& store, const std::byte* row, const RowLayout::StoredField& field,
               std::byte* to, bool past_cache) {
  const int64_t bytes = field.plain_frame_bytes();
  for (int64_t k = 0; k < field.frames; ++k, to += bytes) {
    const std::byte* const from =
        field.pool ? store.Frame(field, field.FrameOf(row, k)) : row + field.offset;
    if (field.pool && k + 1 < field.frames) {
      Prefetch(store.Frame(field, field.FrameOf(row, k + 1)), field.frame_bytes);
    }
    if (field.is_plain) {
      CopyValue(to, from, bytes, past_cache);
    } else {
      field.encoding->Decode(from, field.frame_elements, field.dtype, to);
    }
  }
}

}  // namespace

void Gatherer::Split(const Store& store, std::span<const int64_t> slots,
                     std::span<const Fetch> fetches, Positions positions) {
  short_fields_.clear();
  other_fields_.clear();
  int64_t row_bytes = 0;
  for (const Fetch& fetch : fetches) {
    const RowLayout::StoredField& field = store.layout().fields[fetch.field];
    row_bytes += field.frames * field.plain_frame_bytes();
    if (field.pool || !field.is_plain || field.frame_bytes >= kLongValue) {
      other_fields_.push_back(fetch);
    } else {
      short_fields_.push_back({field.offset, field.frame_bytes, fetch.to});
    }
  }
  const bool past_cache = std::ssize(slots) * row_bytes >= kLargeBatch;
  const Selection rows = {slots, positions};
  workers_.Run(rows.size(), row_bytes, [&](int64_t begin, int64_t end) {
    SplitRange(store, rows, begin, end, past_cache);
  });
}

void Gatherer::SplitRange(const Store& store, const Selection rows, int64_t begin, int64_t end,
                          bool past_cache) const {
  constexpr int64_t kFramesAhead = Selection::kAhead / 2;
  if (other_fields_.empty()) return SplitShortRows(store, rows, begin, end);
  const std::span<const ShortField> short_fields = short_fields_;
  const std::span<const Fetch> other_fields = other_fields_;
  PackedReader packed;
  rows.ForEachRow(store, begin, end, [&](int64_t i, const std::byte* row) {
    const int64_t position = rows.Position(i);
    for (const ShortField& field : short_fields) {
      CopyBytes(field.to + position * field.bytes, row + field.offset, field.bytes);
    }
    for (const Fetch& fetch : other_fields) {
      const RowLayout::StoredField& field = store.layout().fields[fetch.field];
      if (field.pool && i + kFramesAhead < end) {
        const std::byte* const soon = store.Row(rows.Slot(i + kFramesAhead));
        Prefetch(store.Frame(field, field.FrameOf(soon, 0)), field.frame_bytes);
      }
      std::byte* const to = fetch.to + position * field.frames * field.plain_frame_bytes();
      if (field.codec != nullptr) {
        packed.Read(store, row, field, to);
      } else {
        ReadField(store, row, field, to, past_cache);
      }
    }
  });
  if (past_cache) FinishCopiesPastCache();
}

// Copies a chunk of rows one field at a time, so that the way to copy a field is chosen once for
// the chunk. The next chunk is on its way to the cache meanwhile.
void Gatherer::SplitShortRows(const Store& store, const Selection rows, int64_t begin,
                              int64_t end) const {
  constexpr int64_t kChunk = Selection::kAhead;
  const std::byte* const first_row = store.Row(0);
  const int64_t row_bytes = store.layout().row_bytes;
  const auto fields = std::ssize(short_fields_);
  const int64_t prefetches_per_field = (kChunk + fields - 1) / std::max<int64_t>(fields, 1);
  int64_t prefetched = begin;
  const auto prefetch_until = [&](int64_t last) {
    for (; prefetched < std::min(last, end); ++prefetched)
      Prefetch(first_row + rows.Slot(prefetched) * row_bytes, row_bytes);
  };
  prefetch_until(begin + kChunk);
  std::array<const std::byte*, kChunk> from;
  std::array<int64_t, kChunk> positions;
  for (int64_t first = begin; first < end; first += kChunk) {
    const int64_t count = std::min(kChunk, end - first);
    for (int64_t i = 0; i < count; ++i) {
      positions[i] = rows.Position(first + i);
      from[i] = first_row + rows.slots[positions[i]] * row_bytes;
    }
    for (const ShortField field : short_fields_) {
      prefetch_until(std::min(prefetched + prefetches_per_field, first + 3 * kChunk));
      WithCopier(field.bytes, [&](auto copy) {
        for (int64_t i = 0; i < count; ++i)
          copy(field.to + positions[i] * field.bytes, from[i] + field.offset);
      });
    }
  }
}

int64_t Gatherer::MaxStagedBytes(const RowLayout& layout, const GatherPlan& plan) {
  int64_t bytes = RoundUp(plan.lists * plan.length * layout.row_bytes, kWideWordBytes);
  for (const GatherPlan::Fetch& fetch : plan.fetches) {
    const RowLayout::StoredField& field = layout.fields[fetch.field];
    if (field.pool)
      bytes += plan.length * field.frames * RoundUp(field.frame_bytes, kWideWordBytes);
  }
  return bytes;
}

int64_t Gatherer::Stage(const Store& store, const GatherPlan& plan, std::span<const int64_t> slots,
                        Positions positions, std::byte* to, int64_t staged_bytes) {
  const int64_t list_size = std::ssize(slots) / plan.lists;
  const int64_t row_bytes = store.layout().row_bytes;
  const int64_t all_row_bytes = std::ssize(slots) * row_bytes;
  const bool past_cache = all_row_bytes >= kLargeBatch;
  for (int64_t list = 0; list < plan.lists; ++list) {
    const Selection rows = {slots.subspan(list * list_size, list_size), positions};
    std::byte* const list_start = to + list * list_size * row_bytes;
    workers_.Run(rows.size(), row_bytes, [&](int64_t begin, int64_t end) {
      rows.ForEachRow(store, begin, end, [=](int64_t i, const std::byte* row) {
        CopyValue(list_start + rows.Position(i) * row_bytes, row, row_bytes, past_cache);
      });
      if (past_cache) FinishCopiesPastCache();
    });
  }
  if (store.layout().pools.empty()) return all_row_bytes;

  const int64_t start = std::max(staged_bytes, RoundUp(all_row_bytes, kWideWordBytes));
  const int64_t end = PlaceFrames(store, plan, {slots.first(list_size), positions}, to, start);
  CopyFrames(end - start);
  return end;
}

int64_t Gatherer::PlaceFrames(const Store& store, const GatherPlan& plan, Selection rows,
                              std::byte* staged, int64_t end) {
  // Remembers recent frames. A frame that it has forgotten is copied twice, which is only slower.
  struct Placed {
    const std::byte* from = nullptr;
    FramePool::Index index = 0;
  };
  constexpr int kHashBits = 8;
  std::array<Placed, 1 << kHashBits> recent;

  frames_.clear();
  for (int64_t i = 0; i < rows.size(); ++i) {
    for (const auto& [index, list] : plan.fetches) {
      const RowLayout::StoredField& field = store.layout().fields[index];
      std::byte* const row =
          staged + (list * std::ssize(rows.slots) + rows.Position(i)) * store.layout().row_bytes;
      for (int64_t k = 0; field.pool && k < field.frames; ++k) {
        const FramePool::Index frame = field.FrameOf(row, k);
        const std::byte* const from = store.Frame(field, frame);
        const auto key = static_cast<uint32_t>(frame + (*field.pool << 24));
        Placed& placed = recent[key * 0x9e3779b9 >> (32 - kHashBits)];
        if (placed.from != from) {
          placed = {from, static_cast<FramePool::Index>(end / kWideWordBytes)};
          frames_.push_back({from, staged + end, field.frame_bytes,
                             field.codec != nullptr ? &store.FramesOf(field) : nullptr, frame});
          end += RoundUp(field.frame_bytes, kWideWordBytes);
        }
        field.SetFrame(row, k, placed.index);
      }
    }
  }
  return end;
}

void Gatherer::CopyFrames(int64_t bytes) {
  const int64_t typical = bytes / std::max<int64_t>(std::ssize(frames_), 1);
  const bool past_cache = bytes >= kLargeBatch;
  workers_.Run(std::ssize(frames_), typical, [&](int64_t begin, int64_t end) {
    const int64_t ahead = typical < kLongValue ? Selection::kAhead : 1;
    for (int64_t i = begin; i < end; ++i) {
      if (i + ahead < end) Prefetch(frames_[i + ahead].from, frames_[i + ahead].bytes);
      const FrameCopy& copy = frames_[i];
      if (copy.packed != nullptr) {
        copy.packed->Read(copy.frame, copy.to);
      } else {
        CopyValue(copy.to, copy.from, copy.bytes, past_cache);
      }
    }
    if (past_cache) FinishCopiesPastCache();
  });
}

}  // namespace rollpack
