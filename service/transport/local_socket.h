// A shortcut for the Acts and Actions of peers on the server's machine.
//
// ZeroMQ passes each message through an I/O thread at both ends, so a round trip wakes six threads.
// A datagram on a Unix socket wakes only its receiver. The kernel delivers a datagram that it has
// accepted, and a message that it does not accept goes through ZeroMQ instead.
#ifndef ROLLPACK_SERVICE_TRANSPORT_LOCAL_SOCKET_H_
#define ROLLPACK_SERVICE_TRANSPORT_LOCAL_SOCKET_H_

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rollpack {

// The socket has a name in Linux's abstract namespace, so it leaves no file. No method blocks.
class LocalSocket {
 public:
  // A larger message takes longer to copy than to hand to another thread.
  static constexpr size_t kMaxMessageBytes = 64 << 10;

  struct Address {
    sockaddr_un name = {};
    socklen_t size = 0;  // 0 stands for the socket that this one is connected to.
  };
  struct Datagram {
    uint64_t token;
    std::span<const uint8_t> message;  // Valid until the next Receive.
    Address sender;
  };

  // Both return null if the socket cannot be had, as from another network namespace. Any local
  // process may send to either socket, so the receiver must check each datagram's token.
  static std::unique_ptr<LocalSocket> Listen();
  static std::unique_ptr<LocalSocket> Connect(const std::string& name);
  ~LocalSocket();
  LocalSocket(const LocalSocket&) = delete;
  LocalSocket& operator=(const LocalSocket&) = delete;

  const std::string& name() const { return name_; }
  int descriptor() const { return descriptor_; }

  // False if the message is too large, or the receiver is gone or has a full queue.
  bool Send(uint64_t token, std::span<const uint8_t> message, const Address& to) const;
  // Empty if no datagram is waiting. A datagram that is too short or too long has the token 0.
  std::optional<Datagram> Receive();

 private:
  explicit LocalSocket(std::string name);

  const std::string name_;  // The server's.
  const int descriptor_;
  std::vector<uint64_t> received_;  // The token, and then the message.
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_TRANSPORT_LOCAL_SOCKET_H_
