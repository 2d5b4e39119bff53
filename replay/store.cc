#include "replay/store.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "replay/gather.h"
#include "replay/pages.h"
#include "rollpack/env_spec.h"
#include "schema/status.h"

namespace rollpack {
namespace {

using FramePair = std::array<FramePool::Index, 2>;

FramePair LoadPair(const std::byte* at) {
  FramePair pair;
  std::memcpy(pair.data(), at, sizeof(pair));
  return pair;
}

int64_t FrameCapacity(int64_t rows, int64_t frame_bytes, bool never_short) {
  constexpr int64_t kGenerousBytes = int64_t{1} << 30;
  const int64_t unshared = 2 * rows;
  if (never_short) return unshared;
  // A sixteenth more serves episodes of 16 steps or longer.
  return std::min(unshared, std::max(rows + rows / 16 + 2, kGenerousBytes / frame_bytes));
}

}  // namespace

absl::StatusOr<Store> Store::Create(const Spec& spec, int64_t capacity, bool never_short,
                                    Device& device) {
  std::vector<std::pair<size_t, size_t>> pairs;
  std::vector<bool> paired(spec.size());
  for (size_t i = 0; i < spec.size(); ++i) {
    const std::optional<size_t> next = spec.Find(fields::kNextPrefix + spec[i].name);
    if (!next || paired[i] || paired[*next]) continue;
    if (spec[*next].shape != spec[i].shape || spec[*next].dtype != spec[i].dtype) continue;
    pairs.emplace_back(i, *next);
    paired[i] = paired[*next] = true;
  }

  Store store;
  store.row_bytes_ = std::ssize(pairs) * static_cast<int64_t>(sizeof(FramePair));
  for (size_t i = 0; i < spec.size(); ++i) {
    if (paired[i]) continue;
    store.plain_.push_back({i, store.row_bytes_, spec[i].bytes()});
    store.row_bytes_ += spec[i].bytes();
  }

  constexpr int64_t kBookkeeping = 32;  // A row's entries in the ring, the window and the sampler.
  double bytes =
      static_cast<double>(capacity) * static_cast<double>(store.row_bytes_ + kBookkeeping);
  for (const auto& [field, next] : pairs) {
    const int64_t frame = spec[field].bytes();
    bytes += static_cast<double>(FrameCapacity(capacity, frame, never_short)) *
             static_cast<double>(frame);
  }
  RETURN_IF_ERROR(About(absl::StrCat("capacity ", capacity), CheckMemoryHolds(bytes)));

  ASSIGN_OR_RETURN(store.rows_, device.AllocateHost(capacity * store.row_bytes_));
  for (const auto& [field, next] : pairs) {
    const int64_t frame = spec[field].bytes();
    const int64_t frames = FrameCapacity(capacity, frame, never_short);
    ASSIGN_OR_RETURN(Memory memory, device.AllocateHost(frames * frame));
    const auto offset = static_cast<int64_t>(store.shared_.size() * sizeof(FramePair));
    store.shared_.push_back({field, next, offset, FramePool(std::move(memory), frame, frames)});
  }
  return store;
}

bool Store::HasRoom() const {
  return std::ranges::all_of(shared_, [](const Shared& pair) { return pair.frames.room() >= 2; });
}

void Store::Write(int64_t slot, std::span<const Column> columns, int64_t row, int64_t previous) {
  std::byte* const to = Row(slot);
  for (const Plain& plain : plain_) {
    std::memcpy(to + plain.offset, columns[plain.field][row], plain.bytes);
  }
  for (Shared& shared : shared_) {
    const std::byte* const value = columns[shared.field][row];
    const FramePool::Index last = previous < 0 ? 0 : LoadPair(Row(previous) + shared.offset)[1];
    const bool continues = previous >= 0 && shared.frames.Equals(last, value);
    const FramePair pair = {continues ? shared.frames.Hold(last) : shared.frames.Add(value),
                            shared.frames.Add(columns[shared.next_field][row])};
    std::memcpy(to + shared.offset, pair.data(), sizeof(pair));
  }
}

void Store::Erase(int64_t slot) {
  for (Shared& shared : shared_) {
    for (const FramePool::Index frame : LoadPair(Row(slot) + shared.offset)) {
      shared.frames.Release(frame);
    }
  }
}

void Store::Gather(std::span<const int64_t> slots, const Block& to) const {
  // Few enough rows that what is prefetched for them is still in the cache when it is read.
  constexpr int64_t kChunk = 64;
  std::array<const std::byte*, kChunk> rows{};
  std::array<const std::byte*, kChunk> frames{};
  std::array<const std::byte*, kChunk> next_frames{};
  for (int64_t first = 0; first < std::ssize(slots); first += kChunk) {
    const size_t count = std::min(kChunk, std::ssize(slots) - first);
    for (size_t i = 0; i < count; ++i) {
      rows[i] = Row(slots[first + i]);
      Prefetch(rows[i], row_bytes_);
    }
    for (const Shared& shared : shared_) {
      const int64_t bytes = shared.frames.frame_bytes();
      for (size_t i = 0; i < count; ++i) {
        const FramePair pair = LoadPair(rows[i] + shared.offset);
        frames[i] = shared.frames.data(pair[0]);
        next_frames[i] = shared.frames.data(pair[1]);
        Prefetch(frames[i], bytes);
        Prefetch(next_frames[i], bytes);
      }
      GatherColumn({frames.data(), count}, 0, bytes, to.data(shared.field) + first * bytes);
      GatherColumn({next_frames.data(), count}, 0, bytes,
                   to.data(shared.next_field) + first * bytes);
    }
    for (const Plain& plain : plain_) {
      GatherColumn({rows.data(), count}, plain.offset, plain.bytes,
                   to.data(plain.field) + first * plain.bytes);
    }
  }
}

int64_t Store::bytes_in_use(int64_t rows) const {
  int64_t bytes = rows * row_bytes_;
  for (const Shared& shared : shared_) bytes += shared.frames.size() * shared.frames.frame_bytes();
  return bytes;
}

}  // namespace rollpack
