// A bare socket, for what Client would never do.
#ifndef ROLLPACK_TESTS_SERVICE_RAW_PEER_H_
#define ROLLPACK_TESTS_SERVICE_RAW_PEER_H_

#include <string>

#include <zmq.hpp>

#include "rollpack/schema/codec.h"
#include "tests/support/checks.h"

namespace rollpack {

class RawPeer {
 public:
  explicit RawPeer(const std::string& address) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::rcvhwm, 1);
    socket_.connect(address);
  }

  void Send(const Message& message, zmq::send_flags flags = zmq::send_flags::none) {
    const std::span<const uint8_t> bytes = encoder_.Encode(message);
    socket_.send(zmq::buffer(bytes.data(), bytes.size()), flags);
  }
  void SendText(const std::string& text) { socket_.send(zmq::buffer(text)); }

  std::string ReceiveRefusal() {
    for (zmq::message_t frame;;) {
      Must(socket_.recv(frame));
      const Message message = Must(Decoder().Decode({frame.data<uint8_t>(), frame.size()}));
      if (const auto* refusal = std::get_if<Refusal>(&message)) return refusal->text;
    }
  }

 private:
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  Encoder encoder_;
};

}  // namespace rollpack

#endif  // ROLLPACK_TESTS_SERVICE_RAW_PEER_H_
