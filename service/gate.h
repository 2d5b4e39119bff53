// Admits the clients whose keys are on a list.
#ifndef ROLLPACK_SERVICE_GATE_H_
#define ROLLPACK_SERVICE_GATE_H_

#include <array>
#include <cstdint>
#include <iterator>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <zmq_addon.hpp>

#include "service/transport.h"

namespace rollpack {

// A ZAP handler. Without one, CURVE admits anyone who knows the server's public key, so it must be
// made before its context's socket is bound. Single-threaded.
class Gate {
 public:
  Gate(zmq::context_t& context, std::set<std::string> allowed)
      : socket_(context, zmq::socket_type::rep), allowed_(std::move(allowed)) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.bind("inproc://zeromq.zap.01");
  }

  void* handle() { return socket_.handle(); }

  // Answers one request, if there is one. Returns the key that it refused, or nothing.
  std::string Answer() {
    std::vector<zmq::message_t> request;
    Uninterrupted([&] {
      return zmq::recv_multipart(socket_, std::back_inserter(request), zmq::recv_flags::dontwait);
    });
    if (request.empty()) return "";
    // Its frames: version, number, domain, address, identity, mechanism, key.
    std::array<char, 41> key{'?'};
    if (request.size() == 7 && request[6].size() == 32) {
      zmq_z85_encode(key.data(), request[6].data<uint8_t>(), 32);
    }
    const bool admits = allowed_.contains(key.data());
    const std::array<zmq::const_buffer, 6> reply = {
        zmq::str_buffer("1.0"), zmq::buffer(request.at(1).data(), request[1].size()),
        admits ? zmq::str_buffer("200") : zmq::str_buffer("400")};
    Uninterrupted([&] { return zmq::send_multipart(socket_, reply); });
    return admits ? "" : key.data();
  }

 private:
  zmq::socket_t socket_;
  std::set<std::string> allowed_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_GATE_H_
