// The running statistics of a normalizing layer, and how they are applied.
#ifndef ROLLPACK_LEARNER_KERNELS_NORMALIZER_H_
#define ROLLPACK_LEARNER_KERNELS_NORMALIZER_H_

#include <cstdint>

#include "learner/kernels/typed_array.h"

namespace rollpack {

// Divides by the standard deviation, and clips at 10 deviations.
ROLLPACK_HOST_DEVICE float ScaleByDeviation(float value, float variance) {
  return Clamp(value / sqrtf(variance + 1e-8F), -10.0F, 10.0F);
}

// Writes the sums from which the mean and the variance of some rows follow. The sums of several
// ranks can be added up.
struct SumMoments {
  TypedArray input;     // [rows, width]
  const float* counts;  // [rows]: 1 for a row that counts. Other rows are not read.
  int64_t rows;
  int64_t width;
  // [width], or null for zeros. The sums are of differences from this, so that they lose no digits
  // to a large mean.
  const float* origin;
  // The number of rows, and then for each column the sum of its differences and of their squares.
  double* sums;

  static constexpr int64_t SumsFor(int64_t columns) { return 1 + 2 * columns; }

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const double added = team.Sum(rows, [&](int64_t row) { return counts[row]; });
    if (team.is_first_thread()) sums[0] = added;
    for (int64_t column = team.index(); column < width; column += team.count()) {
      double sum = 0;
      double squares = 0;
      const double from = origin == nullptr ? 0 : origin[column];
      input.WithReader([&](auto read) {
        for (int64_t row = team.rank(); row < rows; row += team.size()) {
          const double difference = counts[row] == 0 ? 0 : read(row * width + column) - from;
          sum += difference;
          squares += difference * difference;
        }
      });
      sum = team.Total(sum);
      squares = team.Total(squares);
      if (team.rank() != 0) continue;
      sums[1 + 2 * column] = sum;
      sums[2 + 2 * column] = squares;
    }
  }
};
ROLLPACK_KERNEL(SumMoments);

// Merges some rows' mean and variance into the running ones, by Chan's parallel algorithm. One team
// must run it.
struct MergeMoments {
  const double* sums;  // From SumMoments, whose origin was `mean`.
  int64_t width;
  float* mean;      // [width]
  float* variance;  // [width]
  float* count;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const double added = sums[0];
    if (added == 0) return;
    const double share = added / (*count + added);
    team.ForEach(width, [&](int64_t column) {
      const double shift = sums[1 + 2 * column] / added;
      const double own_variance = Max(sums[2 + 2 * column] / added - shift * shift, 0.0);
      variance[column] += share * (own_variance - variance[column] + (1 - share) * shift * shift);
      mean[column] += share * shift;
    });
    if (team.is_first_thread()) *count += added;
  }
};
ROLLPACK_KERNEL(MergeMoments);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_NORMALIZER_H_
