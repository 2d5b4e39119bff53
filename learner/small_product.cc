#include "learner/small_product.h"

#include <algorithm>
#include <cstdlib>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace rollpack {

#ifdef __x86_64__
namespace {

constexpr int64_t kLanes = 16;
// A tile's sums take 24 of the 32 registers.
constexpr int64_t kTileRows = 6;
constexpr int64_t kTileVectors = 4;
constexpr int64_t kSlice = 64;  // Of the depth: so much of `right` stays in the first cache.

template <int64_t kRows, int64_t kVectors>
[[gnu::target("avx512f")]] void AddTile(const SmallProduct& job, int64_t row, int64_t column,
                                        int64_t begin, int64_t end) {
  const int64_t width = job.columns;
  const __mmask16 mask = kVectors > 1 ? 0xffff : (1U << std::min(kLanes, width - column)) - 1;
  float* const to = job.to + row * width + column;
  __m512 sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int64_t i = 0; i < kRows * kVectors; ++i) {
    const int64_t r = i / kVectors;
    const int64_t at = i % kVectors * kLanes;
    sums[r][i % kVectors] = begin > 0 ? _mm512_maskz_loadu_ps(mask, to + r * width + at)
                            : job.bias != nullptr
                                ? _mm512_maskz_loadu_ps(mask, job.bias + column + at)
                                : _mm512_setzero_ps();
  }
  for (int64_t k = begin; k < end; ++k) {
    const float* const left = job.left + row * job.left_row_stride + k * job.left_depth_stride;
    const float* const right = job.right + k * width + column;
#pragma GCC unroll 32
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      __m512& sum = sums[i / kVectors][i % kVectors];
      sum = _mm512_fmadd_ps(_mm512_set1_ps(left[i / kVectors * job.left_row_stride]),
                            _mm512_maskz_loadu_ps(mask, right + i % kVectors * kLanes), sum);
    }
  }
#pragma GCC unroll 32
  for (int64_t i = 0; i < kRows * kVectors; ++i) {
    _mm512_mask_storeu_ps(to + i / kVectors * width + i % kVectors * kLanes, mask,
                          sums[i / kVectors][i % kVectors]);
  }
}

template <int64_t kVectors>
void AddColumns(const SmallProduct& job, int64_t column, int64_t begin, int64_t end) {
  int64_t row = 0;
  for (; row + kTileRows <= job.rows; row += kTileRows)
    AddTile<kTileRows, kVectors>(job, row, column, begin, end);
  for (; row + 2 <= job.rows; row += 2) AddTile<2, kVectors>(job, row, column, begin, end);
  if (row < job.rows) AddTile<1, kVectors>(job, row, column, begin, end);
}

}  // namespace

bool SmallProduct::IsSupported() { return __builtin_cpu_supports("avx512f"); }

void SmallProduct::Run() const {
  for (int64_t begin = 0; begin < depth; begin += kSlice) {
    const int64_t end = std::min(depth, begin + kSlice);
    int64_t column = 0;
    for (; column + kTileVectors * kLanes <= columns; column += kTileVectors * kLanes)
      AddColumns<kTileVectors>(*this, column, begin, end);
    for (; column < columns; column += kLanes) AddColumns<1>(*this, column, begin, end);
  }
}
#else
bool SmallProduct::IsSupported() { return false; }
void SmallProduct::Run() const { std::abort(); }
#endif

}  // namespace rollpack
