// Kernels that fill, combine and copy arrays.
#ifndef ROLLPACK_LEARNER_KERNELS_ARRAYS_H_
#define ROLLPACK_LEARNER_KERNELS_ARRAYS_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "learner/compute/kernel.h"
#include "rollpack/learner/needed_rows.h"

namespace rollpack {

struct ClearBytes {
  std::byte* bytes;
  int64_t count;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(count, [to = bytes](int64_t i) { to[i] = std::byte{0}; });
  }
};
ROLLPACK_KERNEL(ClearBytes);

// Puts a value where captured kernels read it. A kernel's own members are frozen by a capture.
template <typename T>
struct StoreValue {
  T* to;
  T value;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    if (team.is_first_thread()) *to = value;
  }
};
ROLLPACK_KERNEL(StoreValue<float>);
ROLLPACK_KERNEL(StoreValue<uint64_t>);

// Adds `arrays` arrays of `count` values, which lie `stride` apart, to `to` or to zeros.
struct SumArrays {
  float* to;
  const float* from;
  int64_t count;
  int64_t arrays = 1;
  int64_t stride = 0;
  bool starts_from_zero = false;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(count, [&](int64_t i) {
      float sum = starts_from_zero ? 0 : to[i];
      for (int64_t array = 0; array < arrays; ++array) sum += from[array * stride + i];
      to[i] = sum;
    });
  }
};
ROLLPACK_KERNEL(SumArrays);

// Moves each value of `to` a `share` of the way to its value in `from`.
struct MoveTowards {
  float* to;
  const float* from;
  int64_t count;
  float share;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    team.Split(count, [*this](int64_t i) {
      to[i] = share == 1 ? from[i] : to[i] + share * (from[i] - to[i]);
    });
  }
};
ROLLPACK_KERNEL(MoveTowards);

// Writes the transpose of `from`, which is [rows, columns].
struct Transpose {
  float* to;
  const float* from;
  int64_t rows;
  int64_t columns;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    for (int64_t column = team.index(); column < columns; column += team.count()) {
      for (int64_t row = team.rank(); row < rows; row += team.size())
        to[column * rows + row] = from[row * columns + column];
    }
  }
};
ROLLPACK_KERNEL(Transpose);

// Two arrays of rows that are `row_bytes` long. Each array starts at a multiple of 16 bytes.
struct RowCopy {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  int64_t row_bytes = 0;

  // Fills each row of `to` in `rows` from the row of `from` that `sources` names, or with zeros
  // where the source is negative.
  ROLLPACK_HOST_DEVICE void Gather(const Team& team, Team::Range rows,
                                   const int32_t* sources) const {
    if (row_bytes % sizeof(WideWord) == 0) return GatherWords<WideWord>(team, rows, sources);
    if (row_bytes % sizeof(uint32_t) == 0) return GatherWords<Word<uint32_t>>(team, rows, sources);
    GatherWords<Word<uint8_t>>(team, rows, sources);
  }

 private:
  template <typename W>
  ROLLPACK_HOST_DEVICE void GatherWords(const Team& team, Team::Range rows,
                                        const int32_t* sources) const {
    const int64_t words = row_bytes / sizeof(W);
    if (words == 0) return;
    const W* const in = reinterpret_cast<const W*>(from);
    W* const out = reinterpret_cast<W*>(to);
    // Neighbouring threads copy neighbouring words, of as many rows as it takes to use them all.
    const auto across = static_cast<int32_t>(Min<int64_t>(words, team.size()));
    const int32_t down = team.size() / across;
    if (team.rank() >= across * down) return;
    for (int64_t row = rows.begin + team.rank() / across; row < rows.end; row += down) {
      const int64_t source = sources[row];
      for (int64_t word = team.rank() % across; word < words; word += across)
        out[row * words + word] = source < 0 ? W{} : in[source * words + word];
    }
  }
};

struct GatherRows {
  RowCopy copy;
  const int32_t* sources;
  int64_t rows;
  NeededRows needed;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    copy.Gather(team, team.TeamsPart(needed.Of(rows)), sources);
  }
};
ROLLPACK_KERNEL(GatherRows);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_ARRAYS_H_
