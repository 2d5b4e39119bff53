// Checks the meaning of a decoded message against what its session agreed on.
#ifndef ROLLPACK_SCHEMA_CHECKS_H_
#define ROLLPACK_SCHEMA_CHECKS_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"
#include "schema/messages.h"

namespace rollpack {

// Whether the largest Act and Actions of a group of `envs` environments fit in a message.
absl::Status CheckGroupFits(const EnvSpec& spec, int64_t envs);

// Array sizes, finite numbers, flags of 0 or 1, and a legal action in every row. A query may have
// up to `envs` rows.
absl::Status CheckAct(const Act& act, const EnvSpec& spec, int64_t envs);

// Array sizes, and actions in range.
absl::Status CheckActions(const Actions& reply, const EnvSpec& spec, int64_t envs);

// The size of a block's frame, if it fits in a message.
absl::StatusOr<int64_t> BlockBytes(const Spec& fields, int64_t rows);
absl::Status CheckBlock(const Spec& fields, int64_t rows, size_t bytes);

// Of an Insert, or the ids of an Update.
absl::Status CheckWriteRows(int64_t rows);
// What a write counts towards kMaxBytesInFlight. `numbers` are its streams or ids.
inline int64_t WriteBytes(int64_t block_bytes, std::span<const int64_t> numbers,
                          std::span<const double> priorities) {
  return block_bytes + static_cast<int64_t>(numbers.size_bytes() + priorities.size_bytes());
}

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_CHECKS_H_
