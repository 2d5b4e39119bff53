#include "service/transport/local_socket.h"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <random>
#include <utility>

#include <absl/strings/str_cat.h>

namespace rollpack {
namespace {

// An abstract name starts with a null byte.
LocalSocket::Address AddressOf(const std::string& name) {
  LocalSocket::Address address = {{.sun_family = AF_UNIX, .sun_path = {}}};
  const size_t length = name.copy(address.name.sun_path + 1, sizeof(address.name.sun_path) - 1);
  address.size = offsetof(sockaddr_un, sun_path) + 1 + length;
  return address;
}

const sockaddr* Generic(const LocalSocket::Address& address) {
  return reinterpret_cast<const sockaddr*>(&address.name);
}

}  // namespace

LocalSocket::LocalSocket(std::string name)
    : name_(std::move(name)),
      descriptor_(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)),
      received_(1 + kMaxMessageBytes / sizeof(uint64_t)) {}

LocalSocket::~LocalSocket() { close(descriptor_); }

std::unique_ptr<LocalSocket> LocalSocket::Listen() {
  std::random_device random;
  std::unique_ptr<LocalSocket> local(
      new LocalSocket(absl::StrCat("rollpack-", random(), "-", random())));
  const Address own = AddressOf(local->name_);
  return bind(local->descriptor_, Generic(own), own.size) == 0 ? std::move(local) : nullptr;
}

std::unique_ptr<LocalSocket> LocalSocket::Connect(const std::string& name) {
  std::unique_ptr<LocalSocket> local(new LocalSocket(name));
  const Address server = AddressOf(name);
  // Binding to the family alone has the kernel choose a name, which the server replies to.
  const bool ready = bind(local->descriptor_, Generic(server), sizeof(sa_family_t)) == 0 &&
                     connect(local->descriptor_, Generic(server), server.size) == 0;
  return ready ? std::move(local) : nullptr;
}

bool LocalSocket::Send(uint64_t token, std::span<const uint8_t> message, const Address& to) const {
  if (message.size() > kMaxMessageBytes) return false;
  std::array<iovec, 2> parts = {
      {{&token, sizeof(token)}, {const_cast<uint8_t*>(message.data()), message.size()}}};
  msghdr header = {};
  header.msg_name = to.size > 0 ? const_cast<sockaddr_un*>(&to.name) : nullptr;
  header.msg_namelen = to.size;
  header.msg_iov = parts.data();
  header.msg_iovlen = parts.size();
  return sendmsg(descriptor_, &header, MSG_NOSIGNAL) >= 0;
}

std::optional<LocalSocket::Datagram> LocalSocket::Receive() {
  Datagram datagram = {0, {}, {.size = sizeof(sockaddr_un)}};
  const size_t room = received_.size() * sizeof(uint64_t);
  const ssize_t size =
      recvfrom(descriptor_, received_.data(), room, MSG_TRUNC,
               reinterpret_cast<sockaddr*>(&datagram.sender.name), &datagram.sender.size);
  if (size < 0) return std::nullopt;
  if (std::cmp_less(size, sizeof(uint64_t)) || std::cmp_greater(size, room)) return datagram;
  datagram.token = received_[0];
  datagram.message = {reinterpret_cast<const uint8_t*>(&received_[1]), size - sizeof(uint64_t)};
  return datagram;
}

}  // namespace rollpack
