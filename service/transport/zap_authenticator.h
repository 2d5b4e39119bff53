// Admits the clients whose keys are on a list.
#ifndef ROLLPACK_SERVICE_TRANSPORT_ZAP_AUTHENTICATOR_H_
#define ROLLPACK_SERVICE_TRANSPORT_ZAP_AUTHENTICATOR_H_

#include <array>
#include <cstdint>
#include <iterator>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <zmq_addon.hpp>

#include "service/transport/transport.h"

namespace rollpack {

// A handler for the ZeroMQ Authentication Protocol (ZAP). Without a handler, CURVE admits anyone
// who knows the server's public key, so create the authenticator before binding the server's
// socket. Single-threaded.
class ZapAuthenticator {
 public:
  ZapAuthenticator(zmq::context_t& context, std::set<std::string> allowed)
      : socket_(context, zmq::socket_type::rep), allowed_(std::move(allowed)) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.bind("inproc://zeromq.zap.01");
  }

  // The descriptor becomes readable when a request comes after has_request has returned false.
  int descriptor() const { return socket_.get(zmq::sockopt::fd); }
  bool has_request() const {
    return (RetryOnEintr([&] { return socket_.get(zmq::sockopt::events); }) & ZMQ_POLLIN) != 0;
  }

  // Answers one pending authentication request, if any. Returns the client's key if the client was
  // refused, and otherwise an empty string.
  std::string Answer() {
    std::vector<zmq::message_t> request;
    RetryOnEintr([&] {
      return zmq::recv_multipart(socket_, std::back_inserter(request), zmq::recv_flags::dontwait);
    });
    if (request.empty()) return "";
    // The request's frames: version, number, domain, address, identity, mechanism, key.
    std::array<char, 41> key{'?'};
    if (request.size() == 7 && request[6].size() == 32) {
      zmq_z85_encode(key.data(), request[6].data<uint8_t>(), 32);
    }
    const bool admits = allowed_.contains(key.data());
    const std::array<zmq::const_buffer, 6> reply = {
        zmq::str_buffer("1.0"), zmq::buffer(request.at(1).data(), request[1].size()),
        admits ? zmq::str_buffer("200") : zmq::str_buffer("400")};
    RetryOnEintr([&] { return zmq::send_multipart(socket_, reply); });
    return admits ? "" : key.data();
  }

 private:
  zmq::socket_t socket_;
  std::set<std::string> allowed_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_TRANSPORT_ZAP_AUTHENTICATOR_H_
