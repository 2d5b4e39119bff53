#include "replay/gatherer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "replay/bits.h"
#include "replay/copy.h"
#include "replay/host_device.h"

namespace rollpack {
namespace {

// How many rows ahead a row is prefetched. The frames that it names follow at half that.
constexpr int64_t kAhead = 16;

// Calls `visit(i, row)` for a range of slots, with the rows after it on their way to the cache.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachRow(const Store& store, std::span<const int64_t> slots,
                                              int64_t begin, int64_t end, Visit visit) {
  // Copies of what the loop reads, which the compiler must otherwise load after every store.
  const std::byte* const rows = store.Row(0);
  const int64_t bytes = store.layout().row_bytes;
  for (int64_t i = begin; i < std::min(begin + kAhead, end); ++i) {
    Prefetch(rows + slots[i] * bytes, bytes);
  }
  for (int64_t i = begin; i < end; ++i) {
    if (i + kAhead < end) Prefetch(rows + slots[i + kAhead] * bytes, bytes);
    visit(i, rows + slots[i] * bytes);
  }
}

void SplitEncoded(const Store& store, const std::byte* row, const Layout::Place& place,
                  std::byte* to, bool past_cache) {
  const int64_t bytes = place.plain_frame_bytes();
  for (int64_t k = 0; k < place.frames; ++k, to += bytes) {
    const std::byte* const from =
        place.pool ? store.Frame(place, place.FrameOf(row, k)) : row + place.offset;
    if (place.pool && k + 1 < place.frames) {
      Prefetch(store.Frame(place, place.FrameOf(row, k + 1)), place.frame_bytes);
    }
    if (place.bits) {
      UnpackBits(from, place.frame_elements, place.dtype, to);
    } else {
      CopyValue(to, from, bytes, past_cache);
    }
  }
}

}  // namespace

void Gatherer::Split(const Store& store, std::span<const int64_t> slots,
                     std::span<const Fetch> fetches) {
  short_.clear();
  encoded_.clear();
  int64_t row_bytes = 0;
  for (const Fetch& fetch : fetches) {
    const Layout::Place& place = store.layout().places[fetch.field];
    row_bytes += place.frames * place.plain_frame_bytes();
    if (place.pool || place.bits || place.frame_bytes >= kLongValue) {
      encoded_.push_back(fetch);
    } else {
      short_.push_back({place.offset, place.frame_bytes, fetch.to});
    }
  }
  const bool past_cache = std::ssize(slots) * row_bytes >= kLargeBatch;
  workers_.Run(std::ssize(slots), row_bytes, [&](int64_t begin, int64_t end) {
    SplitRange(store, slots, begin, end, past_cache);
  });
}

void Gatherer::SplitRange(const Store& store, std::span<const int64_t> slots, int64_t begin,
                          int64_t end, bool past_cache) const {
  const std::span<const Short> simple = short_;
  const std::span<const Fetch> encoded = encoded_;
  ForEachRow(store, slots, begin, end, [&](int64_t i, const std::byte* row) {
    for (const Short& field : simple) {
      CopyBytes(field.to + i * field.bytes, row + field.offset, field.bytes);
    }
    for (const Fetch& fetch : encoded) {
      const Layout::Place& place = store.layout().places[fetch.field];
      if (place.pool && i + kAhead / 2 < end) {
        const std::byte* const soon = store.Row(slots[i + kAhead / 2]);
        Prefetch(store.Frame(place, place.FrameOf(soon, 0)), place.frame_bytes);
      }
      SplitEncoded(store, row, place, fetch.to + i * place.frames * place.plain_frame_bytes(),
                   past_cache);
    }
  });
  if (past_cache) FinishCopiesPastCache();
}

int64_t Gatherer::StagedBytes(const Layout& layout, const Recipe& recipe) {
  int64_t bytes = RoundUp(recipe.lists * recipe.length * layout.row_bytes, kWideWordBytes);
  for (const Recipe::Fetch& fetch : recipe.fetches) {
    const Layout::Place& place = layout.places[fetch.field];
    if (!place.pool) continue;
    bytes += recipe.length * place.frames * RoundUp(place.frame_bytes, kWideWordBytes);
  }
  return bytes;
}

int64_t Gatherer::Stage(const Store& store, const Recipe& recipe, std::span<const int64_t> slots,
                        std::byte* to) {
  const int64_t count = std::ssize(slots);
  const int64_t row_bytes = store.layout().row_bytes;
  const bool large_rows = count * row_bytes >= kLargeBatch;
  workers_.Run(count, row_bytes, [&](int64_t begin, int64_t end) {
    ForEachRow(store, slots, begin, end, [=](int64_t i, const std::byte* row) {
      CopyValue(to + i * row_bytes, row, row_bytes, large_rows);
    });
    if (large_rows) FinishCopiesPastCache();
  });
  if (store.layout().pools.empty()) return count * row_bytes;

  const int64_t start = RoundUp(count * row_bytes, kWideWordBytes);
  const int64_t bytes = PlaceFrames(store, recipe, count / recipe.lists, to, start);
  const int64_t typical = (bytes - start) / std::max<int64_t>(std::ssize(frames_), 1);
  const bool large_frames = bytes >= kLargeBatch;
  workers_.Run(std::ssize(frames_), typical, [&](int64_t begin, int64_t end) {
    const int64_t ahead = typical < kLongValue ? kAhead : 1;
    for (int64_t i = begin; i < end; ++i) {
      if (i + ahead < end) Prefetch(frames_[i + ahead].from, frames_[i + ahead].bytes);
      CopyValue(frames_[i].to, frames_[i].from, frames_[i].bytes, large_frames);
    }
    if (large_frames) FinishCopiesPastCache();
  });
  return bytes;
}

int64_t Gatherer::PlaceFrames(const Store& store, const Recipe& recipe, int64_t rows,
                              std::byte* staged, int64_t end) {
  // Remembers recent frames. One that it forgets is copied twice, which is only slower.
  struct Placed {
    const std::byte* from = nullptr;
    FramePool::Index index = 0;
  };
  constexpr int kHashBits = 8;
  std::array<Placed, 1 << kHashBits> recent;
  frames_.clear();
  for (int64_t i = 0; i < rows; ++i) {
    for (const auto& [field, list] : recipe.fetches) {
      const Layout::Place& place = store.layout().places[field];
      std::byte* const row = staged + (list * rows + i) * store.layout().row_bytes;
      for (int64_t k = 0; place.pool && k < place.frames; ++k) {
        const FramePool::Index frame = place.FrameOf(row, k);
        const std::byte* const from = store.Frame(place, frame);
        const auto key = static_cast<uint32_t>(frame + (*place.pool << 24));
        Placed& placed = recent[key * 0x9e3779b9 >> (32 - kHashBits)];
        if (placed.from != from) {
          placed = {from, static_cast<FramePool::Index>(end / kWideWordBytes)};
          frames_.push_back({from, staged + end, place.frame_bytes});
          end += RoundUp(place.frame_bytes, kWideWordBytes);
        }
        place.SetFrame(row, k, placed.index);
      }
    }
  }
  return end;
}

}  // namespace rollpack
