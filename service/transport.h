// What both ends of a connection agree on, beyond the messages.
#ifndef ROLLPACK_SERVICE_TRANSPORT_H_
#define ROLLPACK_SERVICE_TRANSPORT_H_

#include <algorithm>
#include <cerrno>
#include <chrono>

#include <zmq.hpp>

namespace rollpack {

// How often a side that has nothing to say shows that it lives. ZeroMQ's own heartbeats can abort
// the process when a receive queue is full.
inline std::chrono::milliseconds PingInterval(std::chrono::milliseconds timeout) {
  return std::clamp(timeout / 4, std::chrono::milliseconds(1), std::chrono::milliseconds(1000));
}

// Repeats a ZeroMQ call that a signal interrupted.
template <typename Call>
auto Uninterrupted(Call call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw;
    }
  }
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_TRANSPORT_H_
