// The Module of an LSTM or a GRU layer.
#ifndef ROLLPACK_LEARNER_NETWORK_CHAIN_MEMORY_MODULE_H_
#define ROLLPACK_LEARNER_NETWORK_CHAIN_MEMORY_MODULE_H_

#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/learner/backend.h"

namespace rollpack {

// The model must have only that layer. `backend` supplies the matrix products. The module always
// computes its input's gradient, so each Backward must have a block for that gradient.
absl::StatusOr<std::unique_ptr<Module>> CreateMemoryModule(const ModuleOptions& options,
                                                           Backend& backend);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_CHAIN_MEMORY_MODULE_H_
