// A block on the host, and its copy on the device.
#ifndef ROLLPACK_LEARNER_TRAINING_MIRRORED_BLOCK_H_
#define ROLLPACK_LEARNER_TRAINING_MIRRORED_BLOCK_H_

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/block.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// On the CPU the two blocks share their memory, so Upload and Download cost nothing.
struct MirroredBlock {
  Block host;
  Block device;

  static absl::StatusOr<MirroredBlock> Create(std::vector<Field> fields, int64_t rows,
                                              std::shared_ptr<Device> on) {
    ASSIGN_OR_RETURN(Spec spec, Spec::Create(std::move(fields)));
    ASSIGN_OR_RETURN(Block host, Block::Create(std::move(spec), rows, std::move(on)));
    ASSIGN_OR_RETURN(Block device, host.DeviceTwin());
    return MirroredBlock{std::move(host), std::move(device)};
  }

  absl::Status Upload(Stream stream) const { return host.CopyTo(device, stream); }
  absl::Status Download(Stream stream) const { return device.CopyTo(host, stream); }
};

// Views a field's memory as rows of the type `row`, and takes `count` of them from `first` on. The
// view shares the memory of `block`, which must be on the device.
inline Block RowsOf(const Block& block, std::string_view field, const Field& row, int64_t first,
                    int64_t count) {
  std::byte* const start = block.data(*block.spec().Find(field)) + first * row.bytes();
  return *Block::View(row, count, block.device(), Memory(std::make_shared<Block>(block), start));
}

// Views some values of a float32 field as a block with one value in each row.
inline Block ValuesOf(const Block& block, const char* field, int64_t first, int64_t count) {
  return RowsOf(block, field, {field}, first, count);
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_MIRRORED_BLOCK_H_
