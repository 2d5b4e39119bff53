// Blocks and batches as LibTorch tensors, with no copy. Header-only: the buffer links no LibTorch.
#ifndef ROLLPACK_TORCH_H_
#define ROLLPACK_TORCH_H_

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include "rollpack/batch.h"
#include "rollpack/block.h"

namespace rollpack {
namespace internal {

template <typename Owner>
at::Tensor AsTensor(const Block& block, std::string_view name, Owner owner) {
  constexpr std::array kTypes = {at::kBool,     at::kChar,   at::kByte,  at::kShort,  at::kUInt16,
                                 at::kInt,      at::kUInt32, at::kLong,  at::kUInt64, at::kHalf,
                                 at::kBFloat16, at::kFloat,  at::kDouble};
  const std::optional<size_t> index = block.spec().Find(name);
  if (!index) return {};
  const Field& field = block.spec()[*index];
  std::vector<int64_t> shape = field.shape;
  shape.insert(shape.begin(), block.rows());
  const at::Device device(block.on_host() ? "cpu" : block.device()->name());
  // Without a target device, LibTorch would ask CUDA where the memory lies, which makes a context
  // on the current GPU.
  return at::from_blob(
      block.data(*index), shape, [owner = std::move(owner)](void* /*data*/) {},
      at::TensorOptions(kTypes[static_cast<size_t>(field.dtype)]).device(device), device);
}

}  // namespace internal

// Returns a field as a tensor of shape [rows, ...], which keeps the block or batch alive. The
// tensor is undefined if there is no such field. Tensor::record_stream ignores memory that is not
// LibTorch's own, so call Batch::UseOn to pass a batch's tensor to another stream.
inline at::Tensor AsTensor(const Block& block, std::string_view name) {
  return internal::AsTensor(block, name, block);
}
inline at::Tensor AsTensor(const Batch& batch, std::string_view name) {
  return internal::AsTensor(batch.block(), name, batch);
}

}  // namespace rollpack

#endif  // ROLLPACK_TORCH_H_
