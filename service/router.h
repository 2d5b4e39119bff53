// The server's socket.
#ifndef ROLLPACK_SERVICE_ROUTER_H_
#define ROLLPACK_SERVICE_ROUTER_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>
#include <zmq.hpp>

#include "schema/codec.h"
#include "service/gate.h"
#include "service/security.h"

namespace rollpack {

// Serves one thread, apart from Wake.
class Router {
 public:
  struct Incoming {
    std::string peer;
    // Its views are valid until the next Receive.
    absl::StatusOr<Message> message;
    zmq::message_t block = {};  // An Insert's second frame.
  };

  static absl::StatusOr<std::unique_ptr<Router>> Listen(const std::string& address,
                                                        const Security& security);
  ~Router();

  const std::string& address() const { return address_; }

  // Sleeps until a message comes, Wake is called, or `timeout` has passed. Returns the key of a
  // client that was turned away meanwhile, or nothing.
  std::string Wait(std::chrono::milliseconds timeout);
  void Wake() const;
  // Frees the address, after a moment for what is still to be sent. Only Wake may follow.
  void Close();

  // Neither waits. Send returns false if the peer is gone, or has stopped reading.
  std::optional<Incoming> Receive();
  bool Send(const std::string& peer, const Message& message, zmq::message_t* block = nullptr);

 private:
  explicit Router(int wake_descriptor);

  zmq::context_t context_;
  std::optional<Gate> gate_;
  zmq::socket_t socket_;
  int wake_descriptor_;
  std::string address_;
  zmq::message_t frame_;
  Encoder encoder_;
  Decoder decoder_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_ROUTER_H_
