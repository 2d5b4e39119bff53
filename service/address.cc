#include "service/address.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "schema/status.h"

namespace rollpack {
namespace {

constexpr size_t kSchemeSize = 6;  // Of "ipc://" and "tcp://".

bool IsLoopback(const std::string& host) {
  in_addr number{};
  return host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &number) == 1 && ntohl(number.s_addr) >> 24 == 127);
}

// Returns the address in the form that ZeroMQ takes.
absl::StatusOr<std::string> Check(const std::string& address, const Security& security,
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
  if (host == "localhost") host = "127.0.0.1";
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

// ZeroMQ deletes whatever lies at an ipc path, be it a live listener or somebody's file.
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

absl::StatusOr<std::string> Attach(zmq::socket_t& socket, const std::string& address,
                                   const Security& security, bool listen) {
  ASSIGN_OR_RETURN(std::string endpoint, Check(address, security, listen ? 0 : 1));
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
    return Invalid(error.what());
  }
}

}  // namespace

absl::StatusOr<std::string> Bind(zmq::socket_t& socket, const std::string& address,
                                 const Security& security) {
  absl::StatusOr<std::string> bound = Attach(socket, address, security, /*listen=*/true);
  RETURN_IF_ERROR(About("cannot listen on " + Quote(address), bound.status()));
  return bound;
}

absl::Status Connect(zmq::socket_t& socket, const std::string& address, const Security& security) {
  return About("cannot connect to " + Quote(address),
               Attach(socket, address, security, /*listen=*/false).status());
}

}  // namespace rollpack
