// What both ends of a connection agree on, beyond the messages.
#ifndef ROLLPACK_SERVICE_TRANSPORT_TRANSPORT_H_
#define ROLLPACK_SERVICE_TRANSPORT_TRANSPORT_H_

#include <algorithm>
#include <cerrno>
#include <chrono>

#include <zmq.hpp>

#include "rollpack/schema/messages.h"

namespace rollpack {

// ZeroMQ applies its size limit to a frame before decrypting it, and encryption adds 33 bytes.
inline constexpr int64_t kMaxFrameBytes = kMaxMessageBytes + 33;

// How often an idle side sends a Ping to show that it is alive. ZeroMQ's own heartbeats are not
// used, because they can abort the process when a receive queue is full.
inline std::chrono::milliseconds PingInterval(std::chrono::milliseconds timeout) {
  return std::clamp(timeout / 4, std::chrono::milliseconds(1), std::chrono::milliseconds(1000));
}

// Repeats a ZeroMQ call that a signal interrupted.
template <typename Call>
auto RetryOnEintr(Call call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw;
    }
  }
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_TRANSPORT_TRANSPORT_H_
