// The server's sockets: a ZeroMQ ROUTER, and a local socket for the Acts of nearby peers.
#ifndef ROLLPACK_SERVICE_SERVER_ROUTER_H_
#define ROLLPACK_SERVICE_SERVER_ROUTER_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include <absl/status/statusor.h>
#include <zmq.hpp>

#include "rollpack/schema/codec.h"
#include "rollpack/service/security.h"
#include "service/transport/local_socket.h"
#include "service/transport/zap_authenticator.h"

namespace rollpack {

// Use from one thread, except for Wake, which any thread may call.
class Router {
 public:
  struct Incoming {
    std::string peer;
    // The spans in the message are valid until the next Receive.
    absl::StatusOr<Message> message;
    zmq::message_t block = {};  // An Insert's second frame.
  };

  static absl::StatusOr<std::unique_ptr<Router>> Listen(const std::string& address,
                                                        const Security& security);
  ~Router();

  const std::string& address() const { return address_; }

  // Sleeps until a message comes, Wake is called, or `timeout` has passed. Returns the public key
  // of a client that the ZAP authenticator refused meanwhile, or an empty string.
  std::string Wait(std::chrono::milliseconds timeout);
  void Wake() const;
  // Waits briefly for unsent messages to go out, and frees the address. Only Wake may be called
  // afterwards.
  void Close();

  // Neither method blocks. Send returns false if the peer is gone, or has stopped reading.
  std::optional<Incoming> Receive();
  bool Send(const std::string& peer, const Message& message, zmq::message_t* block = nullptr);

  // Lets a peer send its Acts to the local socket, if there is one, and says how in `accept`.
  void OfferLocalSocket(const std::string& peer, Accept& accept);
  void WithdrawLocalSocket(const std::string& peer);

 private:
  struct LocalPeer {
    uint64_t token;
    std::optional<LocalSocket::Address> address = std::nullopt;  // Known once it has sent an Act.
  };

  explicit Router(int wake_descriptor);
  std::optional<Incoming> ReceiveFromZeroMq();
  std::optional<Incoming> ReceiveLocal();

  zmq::context_t context_;
  std::optional<ZapAuthenticator> authenticator_;
  zmq::socket_t socket_;
  int wake_descriptor_;
  std::string address_;
  std::unique_ptr<LocalSocket> local_;  // May be null.
  std::unordered_map<std::string, LocalPeer> local_peers_;
  std::unordered_map<uint64_t, std::string> peers_by_token_;
  // Whether each socket may hold messages. Asking a socket that has none costs a system call.
  // ZeroMQ's descriptor signals only changes, and any use of its socket may clear the signal.
  bool zeromq_may_have_messages_ = true;
  bool local_may_have_messages_ = false;
  bool local_comes_first_ = false;
  zmq::message_t frame_;
  Encoder encoder_;
  Decoder decoder_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_ROUTER_H_
