#include "service/transport/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr size_t kSchemeSize = 6;  // Of "ipc://" and "tcp://".

bool IsLoopback(const std::string& host) {
  in_addr number{};
  return host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &number) == 1 && ntohl(number.s_addr) >> 24 == 127);
}

// Validates the address, and returns it in the form that ZeroMQ takes.
absl::StatusOr<std::string> NormalizeAddress(const std::string& address, const Security& security,
                                             int least_port) {
  if (address.find('\0') != std::string::npos) return Invalid("it holds a null byte");
  if (!security.keys.empty() && security.insecure)
    return Invalid("give keys or insecure, not both");
  if (absl::StartsWith(address, "ipc://") && address.size() > kSchemeSize) {
    constexpr size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
    if (address.size() - kSchemeSize <= kLongest) return address;
    return Invalid("an ipc path holds ", kLongest, " bytes at most");
  }
  const size_t colon = address.rfind(':');
  if (!absl::StartsWith(address, "tcp://") || colon <= kSchemeSize) {
    return Invalid("expected ipc://PATH or tcp://HOST:PORT");
  }
  std::string host = address.substr(kSchemeSize, colon - kSchemeSize);
  if (absl::EqualsIgnoreCase(host, "localhost")) host = "127.0.0.1";
  int port = 0;
  if (!absl::SimpleAtoi(address.substr(colon + 1), &port) || port < least_port || port > 65535) {
    return Invalid("expected a port from ", least_port, " to 65535");
  }
  if (security.keys.empty() && !security.insecure && !IsLoopback(host)) {
    return Invalid("an address beyond loopback needs --keys DIR (see rollpack keygen), or ",
                   "--insecure if the network is trusted; in Python, keys= or insecure=True");
  }
  return absl::StrCat("tcp://", host, ":", port);
}

// Fails unless the path is unused or holds a stale socket. ZeroMQ deletes whatever is at an ipc
// path when it binds, even a live listener's socket or an ordinary file.
absl::Status CheckPathIsFree(const std::string& path) {
  std::error_code unreadable;
  const std::filesystem::file_status file = std::filesystem::symlink_status(path, unreadable);
  if (!exists(file)) return absl::OkStatus();
  if (!is_socket(file)) return Invalid("the path exists and is not a socket");
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (probe < 0) return SystemError("socket");
  const bool stale = connect(probe, reinterpret_cast<sockaddr*>(&name), sizeof(name)) != 0 &&
                     errno == ECONNREFUSED;
  close(probe);
  return stale ? absl::OkStatus() : Invalid("Address already in use");
}

// Replaces a host's name by its IPv4 address, which ZeroMQ does only when it connects. An unknown
// name is left as it is.
std::string Resolve(const std::string& endpoint) {
  const size_t colon = endpoint.rfind(':');
  addrinfo wanted = {};
  wanted.ai_family = AF_INET;
  addrinfo* found = nullptr;
  if (getaddrinfo(endpoint.substr(kSchemeSize, colon - kSchemeSize).c_str(), nullptr, &wanted,
                  &found) != 0)
    return endpoint;
  std::array<char, INET_ADDRSTRLEN> number{};
  inet_ntop(AF_INET, &reinterpret_cast<sockaddr_in*>(found->ai_addr)->sin_addr, number.data(),
            number.size());
  freeaddrinfo(found);
  return absl::StrCat("tcp://", number.data(), endpoint.substr(colon));
}

absl::StatusOr<std::string> BindOrConnect(zmq::socket_t& socket, const std::string& address,
                                          const Security& security, bool listen) {
  ASSIGN_OR_RETURN(std::string endpoint, NormalizeAddress(address, security, listen ? 0 : 1));
  try {
    socket.set(zmq::sockopt::ipv6, absl::StartsWith(endpoint, "tcp://["));
    if (!listen) {
      socket.connect(endpoint);
      return endpoint;
    }
    if (absl::StartsWith(endpoint, "ipc://")) {
      RETURN_IF_ERROR(CheckPathIsFree(endpoint.substr(kSchemeSize)));
    }
    socket.bind(endpoint);
    return socket.get(zmq::sockopt::last_endpoint);
  } catch (const zmq::error_t& error) {
    const bool is_name = listen && error.num() == ENODEV;
    if (const auto resolved = is_name ? Resolve(endpoint) : endpoint; resolved != endpoint)
      return BindOrConnect(socket, resolved, security, listen);
    return Invalid(is_name ? "its host is not an IP address, an interface or a host name of this "
                             "machine; 0.0.0.0 stands for all of its addresses"
                           : error.what());
  }
}

}  // namespace

absl::StatusOr<std::string> Bind(zmq::socket_t& socket, const std::string& address,
                                 const Security& security) {
  absl::StatusOr<std::string> bound = BindOrConnect(socket, address, security, /*listen=*/true);
  RETURN_IF_ERROR(About("cannot listen on " + Quote(address), bound.status()));
  return bound;
}

absl::Status Connect(zmq::socket_t& socket, const std::string& address, const Security& security) {
  return About("cannot connect to " + Quote(address),
               BindOrConnect(socket, address, security, /*listen=*/false).status());
}

std::string AsSeenFrom(const std::string& sender, const std::string& redirect) {
  const bool is_any = redirect.starts_with("tcp://0.0.0.0:") || redirect.starts_with("tcp://[::]:");
  if (!is_any || !sender.starts_with("tcp://")) return redirect;
  return sender.substr(0, sender.rfind(':')) + redirect.substr(redirect.rfind(':'));
}

}  // namespace rollpack
