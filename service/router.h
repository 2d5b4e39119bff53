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

namespace rollpack {

// Serves one thread, apart from Wake.
class Router {
 public:
  struct Incoming {
    std::string peer;
    // Its views are valid until the next Receive.
    absl::StatusOr<Message> message;
  };

  static absl::StatusOr<std::unique_ptr<Router>> Listen(const std::string& address, bool insecure);
  ~Router();

  const std::string& address() const { return address_; }

  // Sleeps until a message comes, Wake is called, or `timeout` has passed.
  void Wait(std::chrono::milliseconds timeout);
  void Wake() const;

  // Neither waits. Send returns false if the peer is gone, or has stopped reading.
  std::optional<Incoming> Receive();
  bool Send(const std::string& peer, const Message& message);

 private:
  explicit Router(int wake_descriptor);

  zmq::context_t context_;
  zmq::socket_t socket_;
  int wake_descriptor_;
  std::string address_;
  zmq::message_t frame_;
  Encoder encoder_;
  Decoder decoder_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_ROUTER_H_
