// A server that has a replay buffer and no policy.
#ifndef ROLLPACK_SERVICE_SERVE_SERVE_H_
#define ROLLPACK_SERVICE_SERVE_SERVE_H_

#include <filesystem>
#include <functional>
#include <string>

#include <absl/status/status.h>

#include "rollpack/service/configs.h"

namespace rollpack {

struct ServeOptions {
  ServeConfig config;
  std::filesystem::path folder;
  std::string address;
  Security security;
  std::function<bool()> stop;  // Polled often. Returning true stops the server.
  std::function<void(const std::string& address, int64_t rows)> on_listening;
};

// Restores the folder's buffer if it has one, serves it, and saves it on a timer and at the end.
absl::Status Serve(const ServeOptions& options);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_SERVE_H_
