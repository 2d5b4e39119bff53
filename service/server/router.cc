#include "service/server/router.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <random>

#include "rollpack/schema/status.h"
#include "rollpack/service/server_options.h"
#include "service/transport/address.h"
#include "service/transport/contexts.h"
#include "service/transport/transport.h"

namespace rollpack {

Router::Router(int wake_descriptor)
    : socket_(context_, zmq::socket_type::router), wake_descriptor_(wake_descriptor) {
  // Flow control keeps a well-behaved peer far below these high-water marks. They bound how much a
  // misbehaving peer can queue.
  socket_.set(zmq::sockopt::rcvhwm, 8);
  socket_.set(zmq::sockopt::sndhwm, 64);
  socket_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
  // Otherwise ZeroMQ silently drops messages that it cannot deliver.
  socket_.set(zmq::sockopt::router_mandatory, true);
  socket_.set(zmq::sockopt::linger, 200);
  socket_.set(zmq::sockopt::backlog, static_cast<int>(kMaxPeers));
  socket_.set(zmq::sockopt::handshake_ivl, 10'000);
}

Router::~Router() { close(wake_descriptor_); }

absl::StatusOr<std::unique_ptr<Router>> Router::Listen(const std::string& address,
                                                       const Security& security) {
  RETURN_IF_ERROR(CheckDescriptorsAreLeft());
  const int wake_descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  if (wake_descriptor < 0) return SystemError("eventfd");
  std::unique_ptr<Router> router(new Router(wake_descriptor));
  if (!security.keys.empty()) {
    ASSIGN_OR_RETURN(ServerKeys keys, ReadServerKeys(security.keys));
    router->authenticator_.emplace(router->context_, std::move(keys.allowed));
    router->socket_.set(zmq::sockopt::zap_domain, "rollpack");
    router->socket_.set(zmq::sockopt::curve_server, true);
    router->socket_.set(zmq::sockopt::curve_secretkey, keys.secret);
  }
  ASSIGN_OR_RETURN(router->address_, Bind(router->socket_, address, security));
  if (router->address_.starts_with("ipc://") && security.keys.empty())
    router->local_ = LocalSocket::Listen();
  return router;
}

std::string Router::Wait(std::chrono::milliseconds timeout) {
  const bool authenticates = authenticator_ && authenticator_->has_request();
  std::array<pollfd, 4> items = {{{socket_.get(zmq::sockopt::fd), POLLIN, 0},
                                  {wake_descriptor_, POLLIN, 0},
                                  {local_ ? local_->descriptor() : -1, POLLIN, 0},
                                  {authenticator_ ? authenticator_->descriptor() : -1, POLLIN, 0}}};
  poll(items.data(), items.size(),
       zeromq_may_have_messages_ || authenticates ? 0 : static_cast<int>(timeout.count()));
  if (items[0].revents != 0) zeromq_may_have_messages_ = true;
  if (eventfd_t wakes = 0; items[1].revents != 0) eventfd_read(wake_descriptor_, &wakes);
  local_may_have_messages_ = items[2].revents != 0;
  return authenticates ? authenticator_->Answer() : "";
}

void Router::Close() {
  socket_.close();
  local_.reset();
  authenticator_.reset();
  context_.close();
}

void Router::Wake() const { eventfd_write(wake_descriptor_, 1); }

void Router::OfferLocalSocket(const std::string& peer, Accept& accept) {
  if (local_ == nullptr) return;
  std::random_device random;
  accept.local_socket = local_->name();
  accept.local_token = uint64_t{random()} << 32 | random() | 1;
  local_peers_[peer] = {accept.local_token};
  peers_by_token_[accept.local_token] = peer;
}

void Router::WithdrawLocalSocket(const std::string& peer) {
  if (const auto known = local_peers_.extract(peer)) peers_by_token_.erase(known.mapped().token);
}

std::optional<Router::Incoming> Router::Receive() {
  // The sockets take turns, so that a flood on one cannot starve the other.
  local_comes_first_ = !local_comes_first_;
  for (const bool is_local : {local_comes_first_, !local_comes_first_}) {
    bool& may_have_messages = is_local ? local_may_have_messages_ : zeromq_may_have_messages_;
    if (!may_have_messages) continue;
    if (auto incoming = is_local ? ReceiveLocal() : ReceiveFromZeroMq()) return incoming;
    may_have_messages = false;
  }
  return std::nullopt;
}

// A datagram with an unknown token is dropped. If its sender had a session, the sender's next ping
// gets a refusal.
std::optional<Router::Incoming> Router::ReceiveLocal() {
  const std::optional<LocalSocket::Datagram> datagram = local_->Receive();
  const auto known = datagram ? peers_by_token_.find(datagram->token) : peers_by_token_.end();
  if (known == peers_by_token_.end()) return std::nullopt;
  local_peers_.at(known->second).address = datagram->sender;
  Incoming incoming = {known->second, decoder_.Decode(datagram->message)};
  if (incoming.message.ok() && !std::holds_alternative<Act>(*incoming.message))
    incoming.message = Invalid("the local socket takes only Acts");
  return incoming;
}

std::optional<Router::Incoming> Router::ReceiveFromZeroMq() {
  const auto next = [&](zmq::message_t& frame) {
    return RetryOnEintr([&] { return socket_.recv(frame, zmq::recv_flags::dontwait); });
  };
  if (!next(frame_)) return std::nullopt;
  Incoming incoming = {frame_.to_string(), absl::UnknownError("")};
  next(frame_);
  incoming.message = decoder_.Decode({frame_.data<uint8_t>(), frame_.size()});
  int64_t frames = 1;
  for (bool more = frame_.more(); more && next(incoming.block); more = incoming.block.more())
    ++frames;
  if (!incoming.message.ok()) return incoming;
  const int64_t expected = std::holds_alternative<Insert>(*incoming.message) ? 2 : 1;
  if (frames != expected)
    incoming.message = Invalid("got ", frames, " frames, expected ", expected);
  return incoming;
}

bool Router::Send(const std::string& peer, const Message& message, zmq::message_t* block) {
  const std::span<const uint8_t> bytes = encoder_.Encode(message);
  if (std::holds_alternative<Actions>(message)) {
    const auto local = local_peers_.find(peer);
    if (local != local_peers_.end() && local->second.address &&
        local_->Send(local->second.token, bytes, *local->second.address)) {
      return true;
    }
  }
  zeromq_may_have_messages_ = true;
  const auto send = [&](auto&& frame, zmq::send_flags flags) {
    return RetryOnEintr([&] { return socket_.send(frame, flags | zmq::send_flags::dontwait); })
        .has_value();
  };
  try {
    // If the peer is gone or its queue is full, sending the identity frame fails.
    if (!send(zmq::buffer(peer), zmq::send_flags::sndmore)) return false;
  } catch (const zmq::error_t& error) {
    if (error.num() != EHOSTUNREACH) throw;
    return false;
  }
  const zmq::const_buffer frame = zmq::buffer(bytes.data(), bytes.size());
  if (block == nullptr) return send(frame, zmq::send_flags::none);
  return send(frame, zmq::send_flags::sndmore) && send(*block, zmq::send_flags::none);
}

}  // namespace rollpack
