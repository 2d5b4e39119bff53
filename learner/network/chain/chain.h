// Runs a model as several modules in a row, such as an encoder, a memory and a head.
#ifndef ROLLPACK_LEARNER_NETWORK_CHAIN_CHAIN_H_
#define ROLLPACK_LEARNER_NETWORK_CHAIN_CHAIN_H_

#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/learner/backend.h"

namespace rollpack {

// Whether the layers include a memory or a user's network, each of which is a module of its own.
bool NeedsChain(const ModuleOptions& options);

// `backend` creates every module but the memory.
absl::StatusOr<std::unique_ptr<Module>> CreateChain(const ModuleOptions& options, Backend& backend);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_CHAIN_CHAIN_H_
