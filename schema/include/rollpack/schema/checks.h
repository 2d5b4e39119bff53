// Checks the meaning of a decoded message against what its session agreed on.
#ifndef ROLLPACK_SCHEMA_CHECKS_H_
#define ROLLPACK_SCHEMA_CHECKS_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"
#include "rollpack/schema/messages.h"

namespace rollpack {

// Fails unless the largest Act and Actions of a group of `envs` environments fit in a message.
absl::Status CheckGroupFits(const EnvSpec& spec, int64_t envs);

// Checks the array sizes, that numbers are finite, that flags are 0 or 1, and that every
// observation has a legal action. A query may have from 1 to `envs` rows.
absl::Status CheckAct(const Act& act, const EnvSpec& spec, int64_t envs);

// Checks the array sizes, and that actions are in range or, if continuous, finite.
absl::Status CheckActions(const Actions& reply, const EnvSpec& spec, int64_t envs);

// Returns the size of the ZeroMQ frame that carries a block. Fails if the block is too large for a
// message.
absl::StatusOr<int64_t> BlockBytes(const Spec& fields, int64_t rows);
absl::Status CheckBlock(const Spec& fields, int64_t rows, size_t bytes);

// Fails if an Insert has too many rows, or an Update too many ids, for one message.
absl::Status CheckWriteRows(int64_t rows);
// How many bytes an Insert or an Update counts towards kMaxBytesInFlight. `numbers` are the
// Insert's streams or the Update's ids.
inline int64_t WriteBytes(int64_t block_bytes, std::span<const int64_t> numbers,
                          std::span<const double> priorities) {
  return block_bytes + static_cast<int64_t>(numbers.size_bytes() + priorities.size_bytes());
}

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_CHECKS_H_
