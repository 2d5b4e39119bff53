// The addresses that rollpack listens on and connects to.
#ifndef ROLLPACK_SERVICE_TRANSPORT_ADDRESS_H_
#define ROLLPACK_SERVICE_TRANSPORT_ADDRESS_H_

#include <string>

#include <absl/status/statusor.h>
#include <zmq.hpp>

#include "rollpack/service/security.h"

namespace rollpack {

// An address is ipc://PATH or tcp://HOST:PORT. Any host but loopback needs keys, which the caller
// has set on the socket, or else `insecure`.

// Returns the bound address, in which port 0 is replaced by the port that was chosen. Fails if the
// address is in use.
absl::StatusOr<std::string> Bind(zmq::socket_t& socket, const std::string& address,
                                 const Security& security);

absl::Status Connect(zmq::socket_t& socket, const std::string& address, const Security& security);

// A redirect's address, in which a host that means "any" is replaced by the host of `sender`.
std::string AsSeenFrom(const std::string& sender, const std::string& redirect);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_TRANSPORT_ADDRESS_H_
