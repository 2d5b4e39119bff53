// Matrix products for small layers, in AVX-512. LibTorch's BLAS leaves that unused on AMD's
// processors, and spends much of a small product on repacking its operands.
#ifndef ROLLPACK_LEARNER_SMALL_PRODUCT_H_
#define ROLLPACK_LEARNER_SMALL_PRODUCT_H_

#include <cstdint>

namespace rollpack {

// to = left * right + bias. `right` is [depth, columns] and `to` is [rows, columns], both dense.
struct SmallProduct {
  int64_t rows;
  int64_t depth;  // 1 or more.
  int64_t columns;
  const float* left;
  int64_t left_row_stride;
  int64_t left_depth_stride;
  const float* right;
  const float* bias;  // [columns], or null.
  float* to;

  static bool IsSupported();
  void Run() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_SMALL_PRODUCT_H_
