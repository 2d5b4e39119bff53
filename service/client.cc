#include "service/client.h"

#include <cstring>
#include <functional>
#include <utility>

#include "schema/status.h"
#include "service/address.h"
#include "service/transport.h"

namespace rollpack {
namespace {

using std::chrono::milliseconds;

constexpr const char* kMonitor = "inproc://handshakes";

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

Client::Client(Endpoint endpoint, std::stop_token stop)
    : endpoint_(std::move(endpoint)),
      stop_(std::move(stop)),
      socket_(context_, zmq::socket_type::dealer),
      monitor_(context_, zmq::socket_type::pair),
      last_sent_(Clock::now()) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::maxmsgsize, kMaxMessageBytes);
  // All that comes was asked for, apart from pings, which must not back up while the caller works.
  socket_.set(zmq::sockopt::rcvhwm, 0);
  zmq_socket_monitor(socket_.handle(), kMonitor,
                     ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                         ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                         ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL);
  monitor_.set(zmq::sockopt::rcvhwm, 0);
  monitor_.connect(kMonitor);
}

// ZeroMQ's thread would block on an event that nobody can receive.
Client::~Client() {
  pinger_ = {};
  zmq_socket_monitor(socket_.handle(), nullptr, 0);
}

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const Endpoint& endpoint,
                                                        std::stop_token stop) {
  std::unique_ptr<Client> client(new Client(endpoint, std::move(stop)));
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
  greeted_.wait(lock, stop, [&] { return timeout_.has_value(); });
  while (!stop.stop_requested() && DropPings()) {
    PingIfDue();
    greeted_.wait_until(lock, stop, last_sent_ + PingInterval(*timeout_), [] { return false; });
  }
}

bool Client::ReceiveFrames(zmq::message_t& frame, zmq::message_t& block, zmq::recv_flags flags) {
  if (!Uninterrupted([&] { return socket_.recv(frame, flags); })) return false;
  silent_ = {};
  block.rebuild();
  for (bool more = frame.more(); more; more = block.more()) {
    Uninterrupted([&] { return socket_.recv(block); });
  }
  return true;
}

// Each one that is left unread keeps 8 KB.
bool Client::DropPings() {
  Decoder decoder;
  zmq::message_t frame;
  zmq::message_t block;
  while (ReceiveFrames(frame, block, zmq::recv_flags::dontwait)) {
    const absl::StatusOr<Message> message = decoder.Decode({frame.data<uint8_t>(), frame.size()});
    if (message.ok() && std::holds_alternative<Ping>(*message)) continue;
    set_aside_.emplace_back(std::exchange(frame, {}), std::exchange(block, {}));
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
  socket_.set(zmq::sockopt::linger, 200);
  SendLocked(Goodbye{});
}

// Credits keep the queue short. Only pings to an absent server can fill it, and what is lost then
// belongs to a session that is lost too.
void Client::SendLocked(const Message& message, zmq::message_t* block) {
  const auto send = [&](auto&& frame, zmq::send_flags flags) {
    return Uninterrupted([&] { return socket_.send(frame, flags | zmq::send_flags::dontwait); });
  };
  last_sent_ = Clock::now();
  const std::span<const uint8_t> bytes = encoder_.Encode(message);
  const zmq::const_buffer frame = zmq::buffer(bytes.data(), bytes.size());
  if (block == nullptr) {
    send(frame, zmq::send_flags::none);
  } else if (send(frame, zmq::send_flags::sndmore)) {
    zmq::message_t shared;
    shared.copy(*block);
    send(shared, zmq::send_flags::none);
  }
}

// A server with other keys hangs up without a word, and so does a forwarded port with nothing
// behind it. Only the first has an answer for a peer that offers no key.
bool Client::ServerWantsKeys() {
  constexpr milliseconds kPatience(250);
  const auto probe = Connect({endpoint_.address, {.insecure = true}});
  silent_ += kPatience;
  return probe.ok() && absl::IsFailedPrecondition((*probe)->ReceiveAny(kPatience).status());
}

absl::Status Client::CheckHandshakes() {
  constexpr int kMostBroken = 3;  // One may just be a server that came or went at that moment.
  const bool has_keys = !endpoint_.security.keys.empty();
  uint16_t kind = 0;
  zmq::message_t event;
  while (kind != ZMQ_EVENT_HANDSHAKE_FAILED_AUTH && kind != ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL &&
         Uninterrupted([&] { return monitor_.recv(event, zmq::recv_flags::dontwait); })) {
    if (!event.more()) continue;  // The address, which follows each event.
    std::memcpy(&kind, event.data(), sizeof(kind));
    if (kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) broken_handshakes_ = 0;
  }
  if (kind == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
    return absl::FailedPreconditionError(
        "the server does not know this client's key; add client.public to its allowed-clients");
  }
  if (kind == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL && has_keys && ServerWantsKeys())
    ++broken_handshakes_;
  if (kind == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL || broken_handshakes_ >= kMostBroken) {
    return absl::FailedPreconditionError(
        absl::StrCat("what listens at ", Quote(endpoint_.address),
                     " refused the handshake: it is not rollpack, or it ",
                     has_keys ? "has other keys or none" : "needs keys"));
  }
  return absl::OkStatus();
}

absl::Status Client::WaitForFrame(std::optional<Clock::time_point> deadline) {
  while (true) {
    if (stop_.stop_requested()) return absl::CancelledError("the session was stopped");
    PingIfDue();
    if (!set_aside_.empty()) {
      std::tie(frame_, block_) = std::move(set_aside_.front());
      set_aside_.pop_front();
      return absl::OkStatus();
    }
    milliseconds slice =
        PingInterval(std::min(timeout_.value_or(milliseconds::max()), milliseconds(400)));
    if (deadline) {
      slice = std::clamp(std::chrono::ceil<milliseconds>(*deadline - Clock::now()), milliseconds(0),
                         slice);
    }
    if (std::exchange(slice_, slice) != slice)
      socket_.set(zmq::sockopt::rcvtimeo, static_cast<int>(slice.count()));
    if (ReceiveFrames(frame_, block_, zmq::recv_flags::none)) return absl::OkStatus();
    if (slice.count() > 0) RETURN_IF_ERROR(CheckHandshakes());
    RETURN_IF_ERROR(endpoint_.interruption());
    // Counts waits, not the clock, so that time spent suspended is not held against the server.
    silent_ += slice;
    if (timeout_ && silent_ >= *timeout_) return absl::AbortedError("the server fell silent");
    if (!timeout_ && silent_ >= endpoint_.wait) {
      return absl::UnavailableError(absl::StrCat("no word from a server at ",
                                                 Quote(endpoint_.address), " for ",
                                                 endpoint_.wait.count(), " s"));
    }
    if (deadline && Clock::now() >= *deadline) {
      return absl::DeadlineExceededError("the server did not answer in time");
    }
  }
}

absl::Status Client::Interpret(const Message& message) {
  if (const auto* refusal = std::get_if<Refusal>(&message)) return ToStatus(*refusal);
  if (const auto* goodbye = std::get_if<Goodbye>(&message)) {
    socket_.set(zmq::sockopt::linger, 200);
    SendLocked(Goodbye{});
    return goodbye->may_return ? absl::OutOfRangeError("the server was stopped")
                               : absl::CancelledError("the run is over");
  }
  const auto* welcome = std::get_if<Welcome>(&message);
  const auto* description = std::get_if<Description>(&message);
  if (!timeout_ && (welcome != nullptr || description != nullptr)) {
    timeout_ = milliseconds(welcome != nullptr ? welcome->timeout_ms : description->timeout_ms);
    greeted_.notify_one();
  }
  return absl::OkStatus();
}

absl::StatusOr<Message> Client::ReceiveAny(std::optional<Duration> patience) {
  std::optional<Clock::time_point> deadline;
  if (patience) deadline = Clock::now() + std::chrono::ceil<Clock::duration>(*patience);
  const std::lock_guard lock(mutex_);
  while (true) {
    RETURN_IF_ERROR(WaitForFrame(deadline));
    absl::StatusOr<Message> message = decoder_.Decode({frame_.data<uint8_t>(), frame_.size()});
    if (absl::IsFailedPrecondition(message.status())) return message;
    if (!message.ok()) {
      return absl::InternalError("the server sent a bad message: " + MessageOf(message.status()));
    }
    RETURN_IF_ERROR(Interpret(*message));
    if (!std::holds_alternative<Ping>(*message)) return message;
  }
}

}  // namespace rollpack
