#include "service/client.h"

#include <utility>

#include "schema/status.h"
#include "service/address.h"
#include "service/transport.h"

namespace rollpack {
namespace {

absl::Status ToStatus(const Refusal& refusal) {
  switch (refusal.reason) {
    case Refusal::Reason::kIncompatible:
      return absl::FailedPreconditionError("the learner refused this actor: " + refusal.text);
    case Refusal::Reason::kNoSession:
      return absl::AbortedError(refusal.text);
    case Refusal::Reason::kFailed:
      return absl::UnavailableError("the learner failed: " + refusal.text);
    default:
      return absl::InternalError("the learner refused a message: " + refusal.text);
  }
}

}  // namespace

Client::Client(std::string address, std::chrono::milliseconds timeout)
    : address_(std::move(address)),
      timeout_(timeout),
      socket_(context_, zmq::socket_type::dealer),
      last_sent_(Clock::now()) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::maxmsgsize, kMaxMessageBytes);
  socket_.set(zmq::sockopt::rcvtimeo, static_cast<int>(PingInterval(timeout_).count()));
}

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const std::string& address, bool insecure,
                                                        std::chrono::milliseconds timeout,
                                                        std::stop_token stop) {
  std::unique_ptr<Client> client(new Client(address, timeout));
  client->stop_ = std::move(stop);
  RETURN_IF_ERROR(rollpack::Connect(client->socket_, address, insecure));
  return client;
}

void Client::Send(const Message& message) {
  const std::span<const uint8_t> bytes = encoder_.Encode(message);
  // Credits keep the queue short. Only pings to an absent server can fill it, and may be lost.
  Uninterrupted([&] {
    return socket_.send(zmq::buffer(bytes.data(), bytes.size()), zmq::send_flags::dontwait);
  });
  last_sent_ = Clock::now();
}

absl::Status Client::WaitForFrame() {
  // Counts waits, not the clock, so that time spent suspended is not held against the server.
  for (std::chrono::milliseconds silent{}; silent < timeout_; silent += PingInterval(timeout_)) {
    if (stop_.stop_requested()) return absl::CancelledError("the session was stopped");
    if (Clock::now() - last_sent_ >= PingInterval(timeout_)) Send(Ping{});
    if (Uninterrupted([&] { return socket_.recv(frame_); })) return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat("no word from a learner at ", Quote(address_), " for ",
                                             std::chrono::duration<double>(timeout_).count(),
                                             " s"));
}

absl::StatusOr<Message> Client::ReceiveAny() {
  while (true) {
    RETURN_IF_ERROR(WaitForFrame());
    absl::StatusOr<Message> message = decoder_.Decode({frame_.data<uint8_t>(), frame_.size()});
    if (absl::IsFailedPrecondition(message.status())) return message;
    if (!message.ok()) {
      return absl::InternalError("the learner sent a bad message: " + MessageOf(message.status()));
    }
    if (const auto* refusal = std::get_if<Refusal>(&*message)) return ToStatus(*refusal);
    if (std::holds_alternative<Goodbye>(*message)) {
      socket_.set(zmq::sockopt::linger, 200);
      Send(Goodbye{});
      return absl::CancelledError("the run is over");
    }
    if (const auto* welcome = std::get_if<Welcome>(&*message)) {
      timeout_ = std::chrono::milliseconds(welcome->timeout_ms);
      socket_.set(zmq::sockopt::rcvtimeo, static_cast<int>(PingInterval(timeout_).count()));
    }
    if (!std::holds_alternative<Ping>(*message)) return message;
  }
}

}  // namespace rollpack
