// Where the fields of a block lie, in memory and on the wire.
#ifndef ROLLPACK_SCHEMA_BLOCK_LAYOUT_H_
#define ROLLPACK_SCHEMA_BLOCK_LAYOUT_H_

#include <cstdint>
#include <vector>

#include "rollpack/spec.h"

namespace rollpack {

inline constexpr int64_t kBlockAlignment = 64;

// Returns the offset at which each field's array starts, followed by the end of the last array.
inline std::vector<int64_t> BlockOffsets(const Spec& spec, int64_t rows) {
  std::vector<int64_t> offsets = {0};
  for (const Field& field : spec.fields()) {
    offsets.back() += -offsets.back() & (kBlockAlignment - 1);
    offsets.push_back(offsets.back() + rows * field.bytes());
  }
  return offsets;
}

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_BLOCK_LAYOUT_H_
