// Gathers packed rows and splits them into a batch's fields, in one pass. The unpack kernel's whole
// body is in this header, so that it also compiles for the host.
//
// A part is a range of stored bytes in each row, a move copies one field out of a part, and a tile
// is one part of a few rows. A team of threads (on a GPU, a thread block) reads a tile into scratch
// memory once, as adjacent aligned words, which is the fastest way to read host memory. The team
// then writes each field from the scratch memory.
#ifndef ROLLPACK_REPLAY_KERNELS_UNPACK_H_
#define ROLLPACK_REPLAY_KERNELS_UNPACK_H_

#include <cstddef>
#include <cstdint>

#include "rollpack/replay/host_device.h"

namespace rollpack {

// Copies consecutive values of one field into the batch, from each row of a part.
struct UnpackMove {
  int64_t to = 0;      // The offset in the batch of the first row's values.
  int64_t stride = 0;  // The bytes from one row's values to the next row's, in the batch.
  uint64_t value_of_set_bit =
      0;              // The value that a set bit becomes. 0 if the field is not stored as bits.
  int32_t from = 0;   // The offset of the values in the part.
  int32_t words = 0;  // How many words are written for each row.
  int32_t width = 0;  // The size of a word: 1, 2, 4, 8 or 16 bytes.
};

// A contiguous range of stored bytes that is read for each row of the batch.
struct UnpackPart {
  enum class Source : uint8_t { kRow, kFrame, kComputedField };

  Source source = Source::kRow;
  int64_t first_entry = 0;  // Where the part's rows start in UnpackJob::list.
  int64_t rows = 0;
  int64_t offset = 0;        // The part's offset in the row, the frame or the computed fields.
  int64_t stride = 0;        // The bytes between frames, or between a computed field's rows.
  int64_t pool = 0;          // The offset of the frame pool from UnpackJob::rows.
  int64_t index_offset = 0;  // Where a row holds the frame's index.
  int32_t bytes = 0;
  int32_t first_move = 0;
  int32_t moves = 0;

  int64_t first_tile = 0;
  int32_t rows_per_tile = 0;
  int32_t alignment = 0;  // In the scratch memory, a row keeps its address modulo this.
  int32_t pitch = 0;      // How many bytes of scratch memory each row takes.
};

// The arguments of one launch. All pointers are device addresses.
struct UnpackJob {
  static constexpr int32_t kPadding = -1;

  const UnpackPart* parts = nullptr;
  const UnpackMove* moves = nullptr;
  int32_t part_count = 0;
  int64_t tiles = 0;

  const std::byte* computed_fields = nullptr;
  const int32_t* list = nullptr;  // Positions in `rows`, or kPadding for zeros.
  const std::byte* rows = nullptr;
  int64_t row_bytes = 0;
  // If true, as for staged rows, a frame's index is its offset from `rows` in wide words. If false,
  // the index is the frame's number in its pool.
  bool frames_follow_rows = false;
  bool across_link = false;  // Whether `rows` is host memory.
  std::byte* to = nullptr;
};

// The memory that a team's threads share while they unpack one tile.
struct UnpackScratch {
  static constexpr int32_t kThreads = 512;
  static constexpr int32_t kTileBytes = 8192;  // The most that a tile reads, and that it writes.
  static constexpr int32_t kLine = 128;
  static constexpr int32_t kBytes = kTileBytes + kLine;

  alignas(kWideWordBytes) std::byte bytes[kBytes];
  const std::byte* sources[kThreads];
};

ROLLPACK_HOST_DEVICE const UnpackPart& PartOf(const UnpackJob& job, int64_t tile) {
  int32_t low = 0;
  for (int32_t high = job.part_count; high - low > 1;) {
    const int32_t middle = (low + high) / 2;
    (job.parts[middle].first_tile <= tile ? low : high) = middle;
  }
  return job.parts[low];
}

// Returns where the part's bytes are stored for one row of the batch, or null for a padding row.
ROLLPACK_HOST_DEVICE const std::byte* SourceOf(const UnpackJob& job, const UnpackPart& part,
                                               int64_t row) {
  if (part.source == UnpackPart::Source::kComputedField)
    return job.computed_fields + part.offset + row * part.stride;
  const int32_t position = job.list[part.first_entry + row];
  if (position == UnpackJob::kPadding) return nullptr;
  const std::byte* const stored = job.rows + position * job.row_bytes;
  if (part.source == UnpackPart::Source::kRow) return stored + part.offset;
  const int64_t frame = LoadWord<Word<uint32_t>>(stored + part.index_offset).parts[0];
  return job.rows + part.offset +
         (job.frames_follow_rows ? frame * kWideWordBytes : part.pool + frame * part.stride);
}

// Loads one wide word of the scratch memory, unless none of the part's bytes fall in that word.
ROLLPACK_HOST_DEVICE void LoadScratch(const UnpackPart& part, int32_t word,
                                      UnpackScratch& scratch) {
  const int32_t at = word * static_cast<int32_t>(kWideWordBytes);
  const std::byte* const source = scratch.sources[at / part.pitch];
  const int32_t from = at % part.pitch - Misalignment(source, part.alignment);
  if (from <= -kWideWordBytes || from >= part.bytes) return;
  *reinterpret_cast<WideWord*>(scratch.bytes + at) =
      source == nullptr ? WideWord{} : *reinterpret_cast<const WideWord*>(source + from);
}

template <typename W>
ROLLPACK_HOST_DEVICE void WriteWord(const UnpackMove& move, const std::byte* from, int32_t word,
                                    std::byte* to) {
  W value = {};
  if (move.value_of_set_bit == 0) {
    value = LoadWord<W>(from + word * sizeof(W));
  } else if ((static_cast<int32_t>(from[word >> 3]) >> (word & 7) & 1) != 0) {
    value.parts[0] = move.value_of_set_bit;
  }
  reinterpret_cast<W*>(to)[word] = value;
}

// Writes one word of a move. `index` counts the move's words through all rows of the tile.
ROLLPACK_HOST_DEVICE void WriteMove(const UnpackPart& part, const UnpackMove& move, int32_t index,
                                    const UnpackScratch& scratch, std::byte* first_row) {
  const int32_t row = index / move.words;
  const int32_t word = index % move.words;
  const std::byte* const from = scratch.bytes + row * part.pitch +
                                Misalignment(scratch.sources[row], part.alignment) + move.from;
  std::byte* const to = first_row + row * move.stride;
  switch (move.width) {
    case 1:
      return WriteWord<Word<uint8_t>>(move, from, word, to);
    case 2:
      return WriteWord<Word<uint16_t>>(move, from, word, to);
    case 4:
      return WriteWord<Word<uint32_t>>(move, from, word, to);
    case 8:
      return WriteWord<Word<uint64_t>>(move, from, word, to);
    default:
      return WriteWord<WideWord>(move, from, word, to);
  }
}

// `team(count, work)` calls `work(i)` for each i below `count`, in any order or all at once, and
// returns when all are done.
template <typename Team>
ROLLPACK_HOST_DEVICE void UnpackTile(const UnpackJob& job, int64_t tile, UnpackScratch& scratch,
                                     Team team) {
  const UnpackPart part = PartOf(job, tile);
  const int64_t first = (tile - part.first_tile) * part.rows_per_tile;
  const int64_t left = part.rows - first;
  const int32_t rows = left < part.rows_per_tile ? static_cast<int32_t>(left) : part.rows_per_tile;
  team(rows, [&](int32_t row) { scratch.sources[row] = SourceOf(job, part, first + row); });
  team(rows * part.pitch / static_cast<int32_t>(kWideWordBytes),
       [&](int32_t word) { LoadScratch(part, word, scratch); });
  for (int32_t i = 0; i < part.moves; ++i) {
    const UnpackMove move = job.moves[part.first_move + i];
    std::byte* const to = job.to + move.to + first * move.stride;
    team(rows * move.words, [&](int32_t index) { WriteMove(part, move, index, scratch, to); });
  }
}

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_KERNELS_UNPACK_H_
