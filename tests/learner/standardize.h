// Runs the two kernels that standardize advantages, on the host.
#ifndef ROLLPACK_TESTS_LEARNER_STANDARDIZE_H_
#define ROLLPACK_TESTS_LEARNER_STANDARDIZE_H_

#include <array>

#include "learner/losses/returns.h"

namespace rollpack {

inline void StandardizeOnHost(float* values, const float* used, int64_t size) {
  std::array<double, SumMoments::SumsFor(1)> sums = {};
  SumMoments{
      {reinterpret_cast<std::byte*>(values), DType::kFloat32}, used, size, 1, nullptr, sums.data()}(
      Team());
  Standardize{values, used, size, sums.data()}(Team());
}

}  // namespace rollpack

#endif  // ROLLPACK_TESTS_LEARNER_STANDARDIZE_H_
