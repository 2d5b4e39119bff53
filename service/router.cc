#include "service/router.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "schema/status.h"
#include "service/address.h"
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
}

Router::~Router() { close(wake_descriptor_); }

absl::StatusOr<std::unique_ptr<Router>> Router::Listen(const std::string& address, bool insecure) {
  const int wake_descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  if (wake_descriptor < 0) return SystemError("eventfd");
  std::unique_ptr<Router> router(new Router(wake_descriptor));
  ASSIGN_OR_RETURN(router->address_, Bind(router->socket_, address, insecure));
  return router;
}

void Router::Wait(std::chrono::milliseconds timeout) {
  std::array<zmq::pollitem_t, 2> items = {
      {{socket_.handle(), 0, ZMQ_POLLIN, 0}, {nullptr, wake_descriptor_, ZMQ_POLLIN, 0}}};
  Uninterrupted([&] { return zmq::poll(items, timeout); });
  if (eventfd_t wakes = 0; items[1].revents != 0) eventfd_read(wake_descriptor_, &wakes);
}

void Router::Wake() const { eventfd_write(wake_descriptor_, 1); }

std::optional<Router::Incoming> Router::Receive() {
  const auto next_frame = [&] {
    return Uninterrupted([&] { return socket_.recv(frame_, zmq::recv_flags::dontwait); });
  };
  if (!next_frame()) return std::nullopt;
  std::string peer = frame_.to_string();
  int64_t frames = 0;
  while (frame_.more() && next_frame()) ++frames;
  if (frames != 1) return Incoming{std::move(peer), Invalid("got ", frames, " frames, expected 1")};
  return Incoming{std::move(peer), decoder_.Decode({frame_.data<uint8_t>(), frame_.size()})};
}

bool Router::Send(const std::string& peer, const Message& message) {
  const auto send = [&](zmq::const_buffer frame, zmq::send_flags flags) {
    return Uninterrupted([&] { return socket_.send(frame, flags | zmq::send_flags::dontwait); });
  };
  try {
    // An absent or full peer shows on the identity frame.
    if (!send(zmq::buffer(peer), zmq::send_flags::sndmore)) return false;
  } catch (const zmq::error_t& error) {
    if (error.num() != EHOSTUNREACH) throw;
    return false;
  }
  const std::span<const uint8_t> bytes = encoder_.Encode(message);
  return send(zmq::buffer(bytes.data(), bytes.size()), zmq::send_flags::none).has_value();
}

}  // namespace rollpack
