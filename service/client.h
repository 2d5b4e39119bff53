// An actor's end of a session.
#ifndef ROLLPACK_SERVICE_CLIENT_H_
#define ROLLPACK_SERVICE_CLIENT_H_

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>
#include <variant>

#include <absl/status/statusor.h>
#include <zmq.hpp>

#include "schema/codec.h"

namespace rollpack {

// Serves one thread and one session; to start another, make a new client.
class Client {
 public:
  // Returns at once: the server may start later, within `timeout`. `stop` ends every wait,
  // within a ping's interval, as if the run were over.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(const std::string& address, bool insecure,
                                                         std::chrono::milliseconds timeout,
                                                         std::stop_token stop = {});

  // Never waits.
  void Send(const Message& message);

  // Waits for a message of one kind, whose views are valid until the next call. Errors:
  //   kCancelled           the run is over
  //   kAborted             the server no longer knows this session
  //   kFailedPrecondition  the server will not work with this actor
  //   kUnavailable         the server failed, or was silent for too long
  //   kInternal            either side broke the protocol
  template <typename Kind>
  absl::StatusOr<Kind> Receive() {
    absl::StatusOr<Message> message = ReceiveAny();
    if (!message.ok()) return message.status();
    if (Kind* expected = std::get_if<Kind>(&*message)) return std::move(*expected);
    return absl::InternalError("the learner sent a message out of turn");
  }
  // The same, for any kind but Ping.
  absl::StatusOr<Message> ReceiveAny();

 private:
  using Clock = std::chrono::steady_clock;

  Client(std::string address, std::chrono::milliseconds timeout);
  absl::Status WaitForFrame();

  std::string address_;
  std::chrono::milliseconds timeout_;
  std::stop_token stop_;
  zmq::context_t context_;
  zmq::socket_t socket_;
  zmq::message_t frame_;
  Encoder encoder_;
  Decoder decoder_;
  Clock::time_point last_sent_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_CLIENT_H_
