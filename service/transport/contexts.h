// ZeroMQ's contexts, and the file descriptors that they need.
#ifndef ROLLPACK_SERVICE_TRANSPORT_CONTEXTS_H_
#define ROLLPACK_SERVICE_TRANSPORT_CONTEXTS_H_

#include <memory>

#include <absl/status/statusor.h>
#include <zmq.hpp>

namespace rollpack {

// Fails unless the process can open the descriptors of another context and its sockets. ZeroMQ
// aborts the process if it cannot.
absl::Status CheckDescriptorsAreLeft();

// Returns a context for a client. Clients share contexts, because each context has two threads and
// several descriptors. Thread-safe.
absl::StatusOr<std::shared_ptr<zmq::context_t>> ContextForClient();

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_TRANSPORT_CONTEXTS_H_
