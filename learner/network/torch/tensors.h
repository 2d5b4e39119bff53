// Conversions between Blocks and LibTorch tensors, and between Status and exceptions.
#ifndef ROLLPACK_LEARNER_NETWORK_TORCH_TENSORS_H_
#define ROLLPACK_LEARNER_NETWORK_TORCH_TENSORS_H_

#include <cstddef>
#include <exception>
#include <memory>
#include <utility>

#include <ATen/core/Tensor.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "rollpack/block.h"
#include "rollpack/schema/status.h"
#include "rollpack/torch.h"

namespace rollpack {

// Carries a Status through code that is written with tensors, up to CatchTorchErrors.
struct StatusException : std::exception {
  explicit StatusException(absl::Status error) : status(std::move(error)) {}
  absl::Status status;
};

inline void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw StatusException(status);
}

// Calls `work`, and turns a LibTorch error or a StatusException into a Status.
absl::Status CatchTorchErrors(absl::FunctionRef<void()> work);

// Like CatchTorchErrors, for work that returns a value.
template <typename T, typename Make>
absl::StatusOr<T> CatchTorchErrorsOf(Make make) {
  T made;
  RETURN_IF_ERROR(CatchTorchErrors([&] { made = make(); }));
  return made;
}

// A tensor that views the only field of a block, without copying.
inline at::Tensor TensorOf(const Block& block) { return AsTensor(block, block.spec()[0].name); }

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_TORCH_TENSORS_H_
