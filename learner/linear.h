// A linear layer.
#ifndef ROLLPACK_LEARNER_LINEAR_H_
#define ROLLPACK_LEARNER_LINEAR_H_

#include <ATen/core/Tensor.h>

namespace rollpack {

// at::linear of [rows, inputs], and faster where one CPU thread runs a small layer.
at::Tensor Linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LINEAR_H_
