// The connection from an actor or a client to a server.
#ifndef ROLLPACK_SERVICE_CLIENT_H_
#define ROLLPACK_SERVICE_CLIENT_H_

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <variant>

#include <absl/status/statusor.h>
#include <zmq.hpp>

#include "rollpack/schema/codec.h"
#include "rollpack/service/security.h"

namespace rollpack {

class LocalSocket;

struct Endpoint {
  std::string address;
  Security security = {};
  // How long to wait for a server to appear.
  std::chrono::duration<double> wait = std::chrono::seconds(60);
  // Called a few times a second while no message arrives. An error ends the wait and is returned.
  std::function<absl::Status()> interruption = [] { return absl::OkStatus(); };
  // Whether a redirect gave the address. No server will return there, so the session is lost as
  // soon as its connection is.
  bool is_temporary = false;
};

// Use a Client from one thread and for one session; a new session needs a new Client. A background
// thread pings the server, so the session stays alive however long the caller takes between calls.
class Client {
 public:
  using Duration = std::chrono::duration<double>;

  // Returns at once: the server may start later. `stop` ends every wait as if the run were over.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(const Endpoint& endpoint,
                                                         std::stop_token stop = {});
  ~Client();

  // Never waits. `block` is the second frame, whose memory is shared and not copied.
  void Send(const Message& message, zmq::message_t* block = nullptr);
  // Sends Goodbye, which has up to 200 ms to go out once the client is destroyed.
  void Leave();

  // Waits for a message of type `Kind`. The spans in the message are valid until the next call.
  // Errors:
  //   kCancelled           the run is over
  //   kOutOfRange          the server was stopped, and may be started again
  //   kAborted             the session is lost: the server does not know it, or fell silent
  //   kFailedPrecondition  the server will not work with this peer, or their keys do not match
  //   kUnavailable         no server came in time, or it failed
  //   kInternal            either side broke the protocol
  template <typename Kind>
  absl::StatusOr<Kind> Receive() {
    absl::StatusOr<Message> message = ReceiveAny();
    if (!message.ok()) return message.status();
    if (Kind* expected = std::get_if<Kind>(&*message)) return std::move(*expected);
    return absl::InternalError("the server sent a message out of turn");
  }
  // Like Receive, but returns any kind of message except Ping. Fails with kDeadlineExceeded after
  // `max_wait`, which does not end the session.
  absl::StatusOr<Message> ReceiveAny(std::optional<Duration> max_wait = {});
  // The second frame of the latest message. The caller may move from it.
  zmq::message_t& block() { return block_; }

 private:
  using Clock = std::chrono::steady_clock;

  Client(Endpoint endpoint, std::stop_token stop, std::shared_ptr<zmq::context_t> context);
  // The caller of these methods must hold `mutex_`.
  void SendLocked(const Message& message, zmq::message_t* block = nullptr);
  void PingIfDue();
  bool ReceiveFrames(zmq::message_t& frame, zmq::message_t& block);
  // Reads every message that has arrived, drops the pings, and keeps the rest in `backlog_`.
  // Returns false on reading a message that ends the session.
  bool DrainSocket();
  // Each returns the bytes of the next message, which are valid until the next call.
  absl::StatusOr<std::span<const uint8_t>> WaitForMessage(
      std::optional<Clock::time_point> deadline);
  std::optional<std::span<const uint8_t>> ReceiveWithin(std::chrono::milliseconds limit);
  absl::Status CheckHandshakes();
  bool ServerWantsKeys();
  absl::Status HandleSessionMessage(const Message& message);

  void KeepAlive(const std::stop_token& stop);

  const Endpoint endpoint_;
  const std::stop_token stop_;
  const std::shared_ptr<zmq::context_t> context_;
  zmq::message_t frame_;
  zmq::message_t block_;
  Decoder decoder_;

  std::mutex mutex_;  // Guards every member below except `pinger_`.
  zmq::socket_t socket_;
  zmq::socket_t monitor_;
  Encoder encoder_;
  // The server's timeout. Empty until the session has started.
  std::optional<std::chrono::milliseconds> timeout_;
  std::condition_variable_any session_started_;
  Clock::time_point last_sent_;
  std::unique_ptr<LocalSocket> local_;  // Null unless the server has offered one.
  uint64_t local_token_ = 0;
  // ZeroMQ's descriptor signals only changes, and any use of its socket may clear the signal.
  bool zeromq_may_have_messages_ = true;
  std::deque<std::pair<zmq::message_t, zmq::message_t>> backlog_;
  Duration silent_for_{};
  int broken_handshakes_ = 0;  // Consecutive failures with a server that requires keys.
  int connections_ = 0;
  std::jthread pinger_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_CLIENT_H_
