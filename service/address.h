// The addresses that rollpack listens on and connects to.
#ifndef ROLLPACK_SERVICE_ADDRESS_H_
#define ROLLPACK_SERVICE_ADDRESS_H_

#include <string>

#include <absl/status/statusor.h>
#include <zmq.hpp>

#include "service/security.h"

namespace rollpack {

// An address is ipc://PATH or tcp://HOST:PORT. Any host but loopback needs keys, which the caller
// has set on the socket, or else `insecure`.

// Returns the address as bound, with the port that 0 picked. Takes nothing from another listener.
absl::StatusOr<std::string> Bind(zmq::socket_t& socket, const std::string& address,
                                 const Security& security);

absl::Status Connect(zmq::socket_t& socket, const std::string& address, const Security& security);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_ADDRESS_H_
