#include "service/router.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "schema/status.h"
#include "service/address.h"
#include "service/server_options.h"
#include "service/transport.h"

namespace rollpack {

Router::Router(int wake_descriptor)
    : socket_(context_, zmq::socket_type::router), wake_descriptor_(wake_descriptor) {
  // Credits keep an honest peer far below these marks, which bound what any other can queue.
  socket_.set(zmq::sockopt::rcvhwm, 8);
  socket_.set(zmq::sockopt::sndhwm, 64);
  socket_.set(zmq::sockopt::maxmsgsize, kMaxMessageBytes);
  socket_.set(zmq::sockopt::router_mandatory, true);  // Else it drops messages without a word.
  socket_.set(zmq::sockopt::linger, 200);
  socket_.set(zmq::sockopt::backlog, static_cast<int>(kMaxPeers));
  socket_.set(zmq::sockopt::handshake_ivl, 10'000);
}

Router::~Router() { close(wake_descriptor_); }

absl::StatusOr<std::unique_ptr<Router>> Router::Listen(const std::string& address,
                                                       const Security& security) {
  const int wake_descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  if (wake_descriptor < 0) return SystemError("eventfd");
  std::unique_ptr<Router> router(new Router(wake_descriptor));
  if (!security.keys.empty()) {
    ASSIGN_OR_RETURN(ServerKeys keys, ReadServerKeys(security.keys));
    router->gate_.emplace(router->context_, std::move(keys.allowed));
    router->socket_.set(zmq::sockopt::zap_domain, "rollpack");
    router->socket_.set(zmq::sockopt::curve_server, true);
    router->socket_.set(zmq::sockopt::curve_secretkey, keys.secret);
  }
  ASSIGN_OR_RETURN(router->address_, Bind(router->socket_, address, security));
  return router;
}

std::string Router::Wait(std::chrono::milliseconds timeout) {
  std::array<zmq::pollitem_t, 3> items = {{{socket_.handle(), 0, ZMQ_POLLIN, 0},
                                           {nullptr, wake_descriptor_, ZMQ_POLLIN, 0},
                                           {gate_ ? gate_->handle() : nullptr, 0, ZMQ_POLLIN, 0}}};
  Uninterrupted([&] { return zmq::poll(items.data(), gate_ ? 3 : 2, timeout); });
  if (eventfd_t wakes = 0; items[1].revents != 0) eventfd_read(wake_descriptor_, &wakes);
  return items[2].revents != 0 ? gate_->Answer() : "";
}

void Router::Close() {
  socket_.close();
  gate_.reset();
  context_.close();
}

void Router::Wake() const { eventfd_write(wake_descriptor_, 1); }

std::optional<Router::Incoming> Router::Receive() {
  const auto next = [&](zmq::message_t& frame) {
    return Uninterrupted([&] { return socket_.recv(frame, zmq::recv_flags::dontwait); });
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
  const auto send = [&](auto&& frame, zmq::send_flags flags) {
    return Uninterrupted([&] { return socket_.send(frame, flags | zmq::send_flags::dontwait); })
        .has_value();
  };
  try {
    // An absent or full peer shows on the identity frame.
    if (!send(zmq::buffer(peer), zmq::send_flags::sndmore)) return false;
  } catch (const zmq::error_t& error) {
    if (error.num() != EHOSTUNREACH) throw;
    return false;
  }
  const std::span<const uint8_t> bytes = encoder_.Encode(message);
  const zmq::const_buffer frame = zmq::buffer(bytes.data(), bytes.size());
  if (block == nullptr) return send(frame, zmq::send_flags::none);
  return send(frame, zmq::send_flags::sndmore) && send(*block, zmq::send_flags::none);
}

}  // namespace rollpack
