#include "learner/compute/launcher.h"

#include "learner/kernels/arrays.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::StatusOr<Block> Launcher::Allocate(std::vector<Field> fields, int64_t rows) const {
  ASSIGN_OR_RETURN(Spec spec, Spec::Create(std::move(fields)));
  return Block::CreateOnDevice(std::move(spec), rows, device_);
}

absl::StatusOr<Block> Launcher::Zeros(std::vector<Field> fields, int64_t rows) const {
  ASSIGN_OR_RETURN(Block block, Allocate(std::move(fields), rows));
  RETURN_IF_ERROR(Clear(block));
  return block;
}

absl::Status Launcher::Clear(const Block& block) const {
  const int64_t bytes = std::ssize(block.packed());
  return Launch(ClearBytes{block.packed().data(), bytes}, TeamsFor(bytes));
}

}  // namespace rollpack
