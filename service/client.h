// A peer's end of a connection.
#ifndef ROLLPACK_SERVICE_CLIENT_H_
#define ROLLPACK_SERVICE_CLIENT_H_

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <variant>

#include <absl/status/statusor.h>
#include <zmq.hpp>

#include "schema/codec.h"
#include "service/security.h"

namespace rollpack {

struct Endpoint {
  std::string address;
  Security security = {};
  // How long to wait for a server to appear.
  std::chrono::duration<double> wait = std::chrono::seconds(60);
  // Asked a few times a second while nothing comes. Its error ends the wait.
  std::function<absl::Status()> interruption = [] { return absl::OkStatus(); };
};

// Serves one thread and one session; to start another, make a new client. A thread of its own
// pings, so the session outlasts whatever the caller does between two calls.
class Client {
 public:
  using Duration = std::chrono::duration<double>;

  // Returns at once: the server may start later. `stop` ends every wait as if the run were over.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(const Endpoint& endpoint,
                                                         std::stop_token stop = {});
  ~Client();

  // Never waits. `block` is the second frame, whose memory is shared and not copied.
  void Send(const Message& message, zmq::message_t* block = nullptr);
  // Says Goodbye, and gives that a moment to leave.
  void Leave();

  // Waits for a message of one kind, whose views are valid until the next call. Errors:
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
  // The same, for any kind but Ping. After kDeadlineExceeded the session goes on.
  absl::StatusOr<Message> ReceiveAny(std::optional<Duration> patience = {});
  // The latest message's second frame, which the caller may take.
  zmq::message_t& block() { return block_; }

 private:
  using Clock = std::chrono::steady_clock;

  Client(Endpoint endpoint, std::stop_token stop);
  // These need the lock.
  void SendLocked(const Message& message, zmq::message_t* block = nullptr);
  void PingIfDue();
  bool ReceiveFrames(zmq::message_t& frame, zmq::message_t& block, zmq::recv_flags flags);
  // Sets aside all else that has come. False if that ends the session.
  bool DropPings();
  absl::Status WaitForFrame(std::optional<Clock::time_point> deadline);
  absl::Status CheckHandshakes();
  bool ServerWantsKeys();
  absl::Status Interpret(const Message& message);

  void KeepAlive(const std::stop_token& stop);

  const Endpoint endpoint_;
  const std::stop_token stop_;
  zmq::context_t context_;
  zmq::message_t frame_;
  zmq::message_t block_;
  Decoder decoder_;

  std::mutex mutex_;  // Guards all below but the thread.
  zmq::socket_t socket_;
  zmq::socket_t monitor_;
  Encoder encoder_;
  std::optional<std::chrono::milliseconds> timeout_;  // The server's, once there is a session.
  std::condition_variable_any greeted_;
  Clock::time_point last_sent_;
  std::chrono::milliseconds slice_{-1};  // How long the socket waits.
  std::deque<std::pair<zmq::message_t, zmq::message_t>> set_aside_;
  Duration silent_{};
  int broken_handshakes_ = 0;  // In a row, with a server that wants keys.
  std::jthread pinger_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_CLIENT_H_
