#include "rollpack/service/client.h"

#include <poll.h>

#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <utility>

#include "rollpack/schema/status.h"
#include "service/transport/address.h"
#include "service/transport/contexts.h"
#include "service/transport/local_socket.h"
#include "service/transport/transport.h"

namespace rollpack {
namespace {

using std::chrono::milliseconds;

absl::Status ToStatus(const Refusal& refusal) {
  switch (refusal.reason) {
    case Refusal::Reason::kIncompatible:
      return absl::FailedPreconditionError("the server refused this peer: " + refusal.text);
    case Refusal::Reason::kNoSession:
      return absl::AbortedError(refusal.text);
    case Refusal::Reason::kFailed:
      return absl::UnavailableError("the server failed: " + refusal.text);
    default:
      return absl::InternalError("the server refused what was sent: " + refusal.text);
  }
}

}  // namespace

Client::Client(Endpoint endpoint, std::stop_token stop, std::shared_ptr<zmq::context_t> context)
    : endpoint_(std::move(endpoint)),
      stop_(std::move(stop)),
      context_(std::move(context)),
      socket_(*context_, zmq::socket_type::dealer),
      monitor_(*context_, zmq::socket_type::pair),
      last_sent_(Clock::now()) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
  // The receive queue is unbounded. Every message but a ping was requested, and pings must not fill
  // the server's send queue while the caller is busy.
  socket_.set(zmq::sockopt::rcvhwm, 0);
  static std::atomic<uint64_t> clients = 0;
  const std::string monitor = absl::StrCat("inproc://handshakes-", ++clients);
  zmq_socket_monitor(socket_.handle(), monitor.c_str(),
                     ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                         ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                         ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
                         (endpoint_.is_temporary ? ZMQ_EVENT_DISCONNECTED : 0));
  monitor_.set(zmq::sockopt::rcvhwm, 0);
  monitor_.connect(monitor);
}

// Stops monitoring first, because ZeroMQ's I/O thread would block on an event that has no receiver.
Client::~Client() {
  pinger_ = {};
  zmq_socket_monitor(socket_.handle(), nullptr, 0);
}

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const Endpoint& endpoint,
                                                        std::stop_token stop) {
  ASSIGN_OR_RETURN(std::shared_ptr<zmq::context_t> context, ContextForClient());
  std::unique_ptr<Client> client(new Client(endpoint, std::move(stop), std::move(context)));
  if (!endpoint.security.keys.empty()) {
    ASSIGN_OR_RETURN(const ClientKeys keys, ReadClientKeys(endpoint.security.keys));
    client->socket_.set(zmq::sockopt::curve_serverkey, keys.server);
    client->socket_.set(zmq::sockopt::curve_publickey, keys.own);
    client->socket_.set(zmq::sockopt::curve_secretkey, keys.secret);
  }
  RETURN_IF_ERROR(rollpack::Connect(client->socket_, endpoint.address, endpoint.security));
  client->pinger_ = std::jthread(std::bind_front(&Client::KeepAlive, client.get()));
  return client;
}

void Client::KeepAlive(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  session_started_.wait(lock, stop, [&] { return timeout_.has_value(); });
  while (!stop.stop_requested() && DrainSocket()) {
    PingIfDue();
    session_started_.wait_until(lock, stop, last_sent_ + PingInterval(*timeout_),
                                [] { return false; });
  }
}

bool Client::ReceiveFrames(zmq::message_t& frame, zmq::message_t& block) {
  zeromq_may_have_messages_ =
      RetryOnEintr([&] { return socket_.recv(frame, zmq::recv_flags::dontwait); }).has_value();
  if (!zeromq_may_have_messages_) return false;
  silent_for_ = {};
  block.rebuild();
  for (bool more = frame.more(); more; more = block.more()) {
    RetryOnEintr([&] { return socket_.recv(block); });
  }
  return true;
}

// Pings must be read even while the caller is busy, because each unread ping holds 8 KB.
bool Client::DrainSocket() {
  Decoder decoder;
  zmq::message_t frame;
  zmq::message_t block;
  while (ReceiveFrames(frame, block)) {
    const absl::StatusOr<Message> message = decoder.Decode({frame.data<uint8_t>(), frame.size()});
    if (message.ok() && std::holds_alternative<Ping>(*message)) continue;
    backlog_.emplace_back(std::exchange(frame, {}), std::exchange(block, {}));
    if (!message.ok() || std::holds_alternative<Refusal>(*message) ||
        std::holds_alternative<Goodbye>(*message)) {
      return false;
    }
  }
  return true;
}

void Client::PingIfDue() {
  if (Clock::now() - last_sent_ >= PingInterval(timeout_.value_or(milliseconds::max()))) {
    SendLocked(Ping{});
  }
}

void Client::Send(const Message& message, zmq::message_t* block) {
  const std::lock_guard lock(mutex_);
  SendLocked(message, block);
}

void Client::Leave() {
  const std::lock_guard lock(mutex_);
  try {
    socket_.set(zmq::sockopt::linger, 200);
    SendLocked(Goodbye{});
  } catch (const zmq::error_t&) {
    return;  // Destructors call this. Without a Goodbye, the server ends the session by its
             // timeout.
  }
}

// A failed send is ignored. Flow control keeps the send queue short, so only pings to an absent
// server can fill the queue, and by then the session is lost anyway.
void Client::SendLocked(const Message& message, zmq::message_t* block) {
  const auto send = [&](auto&& frame, zmq::send_flags flags) {
    return RetryOnEintr([&] { return socket_.send(frame, flags | zmq::send_flags::dontwait); });
  };
  const std::span<const uint8_t> bytes = encoder_.Encode(message);
  // This leaves `last_sent_` alone, so that pings go on, and show if the session has been lost.
  if (local_ && std::holds_alternative<Act>(message) && local_->Send(local_token_, bytes, {}))
    return;
  last_sent_ = Clock::now();
  zeromq_may_have_messages_ = true;
  const zmq::const_buffer frame = zmq::buffer(bytes.data(), bytes.size());
  if (block == nullptr) {
    send(frame, zmq::send_flags::none);
  } else if (send(frame, zmq::send_flags::sndmore)) {
    zmq::message_t shared;
    shared.copy(*block);
    send(shared, zmq::send_flags::none);
  }
}

// A server with different keys closes the connection without a reason, and so does a forwarded port
// with no server behind it. A probe without keys tells the two apart: only a real server refuses
// the probe's handshake.
bool Client::ServerWantsKeys() {
  constexpr milliseconds kPollInterval(250);
  const auto probe = Connect({endpoint_.address, {.insecure = true}});
  silent_for_ += kPollInterval;
  return probe.ok() && absl::IsFailedPrecondition((*probe)->ReceiveAny(kPollInterval).status());
}

absl::Status Client::CheckHandshakes() {
  constexpr int kMaxBroken = 3;  // A single failure may be a server that is starting or stopping.
  const bool has_keys = !endpoint_.security.keys.empty();
  uint16_t kind = 0;
  zmq::message_t event;
  while (kind != ZMQ_EVENT_HANDSHAKE_FAILED_AUTH && kind != ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL &&
         RetryOnEintr([&] { return monitor_.recv(event, zmq::recv_flags::dontwait); })) {
    if (!event.more()) continue;  // The address, which follows each event.
    std::memcpy(&kind, event.data(), sizeof(kind));
    if (kind != ZMQ_EVENT_HANDSHAKE_SUCCEEDED) continue;
    broken_handshakes_ = 0;
    ++connections_;
  }
  // The first message went to a server that died. No ping will show that, as no session has
  // started.
  if (connections_ > 1 && !timeout_) return absl::AbortedError("the connection broke");
  if (kind == ZMQ_EVENT_DISCONNECTED) return absl::AbortedError("the connection broke");
  if (kind == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
    return absl::FailedPreconditionError(
        "the server does not know this client's key; add client.public to its allowed-clients");
  }
  if (kind == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL && has_keys && ServerWantsKeys())
    ++broken_handshakes_;
  if (kind == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL || broken_handshakes_ >= kMaxBroken) {
    return absl::FailedPreconditionError(
        absl::StrCat("what listens at ", Quote(endpoint_.address),
                     " refused the handshake: it is not rollpack, or it ",
                     has_keys ? "has other keys or none" : "needs keys"));
  }
  return absl::OkStatus();
}

std::optional<std::span<const uint8_t>> Client::ReceiveWithin(milliseconds limit) {
  const Clock::time_point end = Clock::now() + limit;
  for (bool has_polled = false;; has_polled = true) {
    if (zeromq_may_have_messages_ && ReceiveFrames(frame_, block_))
      return std::span(frame_.data<uint8_t>(), frame_.size());
    const milliseconds left = std::chrono::ceil<milliseconds>(end - Clock::now());
    if (has_polled && left.count() <= 0) return std::nullopt;
    std::array<pollfd, 2> items = {{{socket_.get(zmq::sockopt::fd), POLLIN, 0},
                                    {local_ ? local_->descriptor() : -1, POLLIN, 0}}};
    poll(items.data(), items.size(), static_cast<int>(std::max(left, milliseconds(0)).count()));
    zeromq_may_have_messages_ = items[0].revents != 0;
    if (items[1].revents == 0) continue;
    const std::optional<LocalSocket::Datagram> datagram = local_->Receive();
    if (datagram && datagram->token == local_token_) {
      silent_for_ = {};
      return datagram->message;
    }
  }
}

absl::StatusOr<std::span<const uint8_t>> Client::WaitForMessage(
    std::optional<Clock::time_point> deadline) {
  while (true) {
    if (stop_.stop_requested()) return absl::CancelledError("the session was stopped");
    PingIfDue();
    if (!backlog_.empty()) {
      std::tie(frame_, block_) = std::move(backlog_.front());
      backlog_.pop_front();
      return std::span(frame_.data<uint8_t>(), frame_.size());
    }
    milliseconds slice =
        PingInterval(std::min(timeout_.value_or(milliseconds::max()), milliseconds(400)));
    if (deadline) {
      slice = std::clamp(std::chrono::ceil<milliseconds>(*deadline - Clock::now()), milliseconds(0),
                         slice);
    }
    if (const auto message = ReceiveWithin(slice)) return *message;
    if (slice.count() > 0) RETURN_IF_ERROR(CheckHandshakes());
    RETURN_IF_ERROR(endpoint_.interruption());
    // Adds up the waits instead of reading the clock, so that time during which this process was
    // suspended does not count as the server's silence.
    silent_for_ += slice;
    if (timeout_ && silent_for_ >= *timeout_) return absl::AbortedError("the server fell silent");
    if (!timeout_ && silent_for_ >= endpoint_.wait) {
      return absl::UnavailableError(absl::StrCat("no word from a server at ",
                                                 Quote(endpoint_.address), " for ",
                                                 endpoint_.wait.count(), " s"));
    }
    if (deadline && Clock::now() >= *deadline) {
      return absl::DeadlineExceededError("the server did not answer in time");
    }
  }
}

absl::Status Client::HandleSessionMessage(const Message& message) {
  if (const auto* refusal = std::get_if<Refusal>(&message)) return ToStatus(*refusal);
  if (const auto* goodbye = std::get_if<Goodbye>(&message)) {
    socket_.set(zmq::sockopt::linger, 200);
    SendLocked(Goodbye{});
    return goodbye->may_return ? absl::OutOfRangeError("the server was stopped")
                               : absl::CancelledError("the run is over");
  }
  if (const auto* accept = std::get_if<Accept>(&message);
      accept != nullptr && !accept->local_socket.empty()) {
    local_ = LocalSocket::Connect(accept->local_socket);
    local_token_ = accept->local_token;
  }
  const auto* welcome = std::get_if<Welcome>(&message);
  const auto* description = std::get_if<Description>(&message);
  if (!timeout_ && (welcome != nullptr || description != nullptr)) {
    timeout_ = milliseconds(welcome != nullptr ? welcome->timeout_ms : description->timeout_ms);
    session_started_.notify_one();
  }
  return absl::OkStatus();
}

absl::StatusOr<Message> Client::ReceiveAny(std::optional<Duration> max_wait) {
  std::optional<Clock::time_point> deadline;
  if (max_wait) deadline = Clock::now() + std::chrono::ceil<Clock::duration>(*max_wait);
  const std::lock_guard lock(mutex_);
  while (true) {
    ASSIGN_OR_RETURN(const std::span<const uint8_t> bytes, WaitForMessage(deadline));
    absl::StatusOr<Message> message = decoder_.Decode(bytes);
    if (absl::IsFailedPrecondition(message.status())) return message;
    if (!message.ok()) {
      return absl::InternalError("the server sent a bad message: " + MessageOf(message.status()));
    }
    RETURN_IF_ERROR(HandleSessionMessage(*message));
    if (!std::holds_alternative<Ping>(*message)) return message;
  }
}

}  // namespace rollpack
